"""The entry point: build the module, start a throwaway server, measure each shape."""

import argparse
import os
import shlex
import tempfile
from pathlib import Path

from bench.progress import say
from bench.workloads.queryfile import read_queries
from tooling import cluster, interrupt, process
from tooling.build import ensure_built
from tooling.errors import UserError, run_program
from tooling.venv import enter_benchmark_venv

_PROGRAM = "bench-frames"
_HERE = Path(__file__).parent
SETTINGS = {
    "fsync": "off",
    "autovacuum": "off",
    "enable_mergejoin": "off",
    "max_parallel_workers_per_gather": 0,
}


def compile_module(bindir: Path, directory: Path) -> Path:
    headers = Path(process.capture([bindir / "pg_config", "--includedir-server"]).strip())
    if not (headers / "storage" / "tempcompress_internal.h").exists():
        raise UserError(f"the server in {bindir} was built without the whole series")
    module = directory / "framebench.so"
    process.capture(
        [
            *shlex.split(os.environ.get("CC", "cc")),
            *("-O2", "-Wall", "-Werror", "-fPIC", "-shared", "-isystem", headers),
            *("-o", module, _HERE / "framebench.c"),
        ]
    )
    module.chmod(0o755)
    return module


def main() -> None:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM, description="Compare the series' frames with plain lz4 and zstd frames."
    )
    parser.add_argument("--bindir", type=Path, help="a patched server (default: build one)")
    bindir = parser.parse_args().bindir
    if bindir and not (bindir / "pg_config").exists():
        raise UserError(f"{bindir} has no pg_config")
    enter_benchmark_venv("framebench")
    bindir = bindir or ensure_built()

    from bench import database
    from framebench import measure, table

    results = {}
    with interrupt.cleanup_stack() as stack:
        directory = cluster.scratch_directory(stack, Path(tempfile.gettempdir()))
        module = compile_module(bindir, directory)
        server = cluster.Cluster(stack, bindir, directory)
        server.start(SETTINGS)
        connection = stack.enter_context(database.connect(server.conninfo))
        measure.create_function(connection, module)
        measure.load_tables(connection)
        for name, query in read_queries(_HERE / "shapes.sql").items():
            say(name)
            results[name] = measure.measure(connection, name, query)
    print(table.render(results), end="")


if __name__ == "__main__":
    run_program(_PROGRAM, main)
