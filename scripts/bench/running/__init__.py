"""How a workload is run: the servers, the connections and the measurements."""
