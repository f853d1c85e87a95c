"""What a run leaves: results.csv, the tables, the chart and the record."""
