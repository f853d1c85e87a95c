#!/bin/sh
# Benchmark temp_file_compression.  See --help and doc/benchmarking.md.
set -eu

root=$(dirname -- "$(readlink -f -- "$0")")
PYTHONPATH="$root/scripts${PYTHONPATH:+:$PYTHONPATH}" exec python3 -m bench "$@"
