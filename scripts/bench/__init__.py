"""The benchmark of temp_file_compression; doc/benchmarking.md is its manual.

The method follows Tomas Vondra's benchmark in Filip Janus's pgsql-hackers
thread "Proposal: Adding compression of temporary files".
"""
