"""A whole run: from the server's start to the files of results."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bench import database, interrupt, output, preflight, record, tables
from bench.model import Case
from bench.options import Options
from bench.progress import say
from bench.results import ResultWriter
from bench.runner import Runner
from bench.throwaway import ThrowawayServer
from bench.user_server import UserServer
from tooling.errors import UserError


def run(options: Options, cases: Sequence[Case], bindir: Path | None, directory: Path) -> None:
    """Whatever ends the run, stop the server and then report the finished rows."""
    writer = ResultWriter(directory / output.RESULTS)
    try:
        with interrupt.cleanup_stack() as stack:
            _measure(stack, options, cases, bindir, writer)
    except database.DatabaseError as error:
        raise UserError(str(error).strip()) from error
    finally:
        if writer.results:
            output.write_report(directory, writer.results)
            print(f"\n{tables.render(writer.results)}")
            say(f"The results are in {directory}")


def _measure(
    stack: ExitStack,
    options: Options,
    cases: Sequence[Case],
    bindir: Path | None,
    writer: ResultWriter,
) -> None:
    server: database.Server
    if options.server:
        server, facts = UserServer(stack, options.server), {}
    else:
        assert bindir is not None
        say("Starting a throwaway cluster")
        server = ThrowawayServer(stack, options, bindir, preflight.temp_space(options, cases))
        facts = server.facts
    runner = Runner(server, options, cases, writer)
    facts = {**record.describe(server, options, runner.methods), **facts}
    try:
        runner.run()
    finally:
        if runner.skipped:
            facts["skipped, as they did not spill"] = ", ".join(runner.skipped)
        if writer.results:
            with writer.path.with_name(output.RECORD).open("x", encoding="utf-8") as file:
                file.write(record.render(facts))
