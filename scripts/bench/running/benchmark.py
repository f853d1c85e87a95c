"""A whole run: from the servers' start to the files of results."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bench import database
from bench.limits import Limits
from bench.options import Options
from bench.progress import say
from bench.reports import output, record, summary, tables
from bench.reports.results import ResultWriter
from bench.running import preflight
from bench.running.runner import Runner
from bench.running.server import Server
from bench.running.throwaway import ThrowawayServer, server_settings
from bench.workloads.model import Case
from tooling import interrupt
from tooling.errors import UserError

_SETTINGS = (
    *("block_size", "debug_assertions", "hash_mem_multiplier", "io_method", "jit"),
    *("max_parallel_workers_per_gather", "shared_buffers", "work_mem"),
)


def run(parts: Sequence[tuple[Options, Sequence[Case]]], directory: Path) -> None:
    """Whatever ends the run, stop the servers and then report the finished rows."""
    writer = ResultWriter(directory / output.RESULTS)
    facts = record.preamble()
    left_out: list[str] = []
    try:
        for options, wanted in parts:
            possible = _possible(options, wanted, left_out)
            # Replication gets its own cluster, since its WAL would slow the others down.
            for is_replicated in (False, True):
                if cases := [c for c in possible if c.dataset.is_replicated == is_replicated]:
                    with interrupt.cleanup_stack() as stack:
                        _measure(stack, options, cases, writer, facts)
        if not writer.results:
            raise UserError("\n".join(["there is nothing to run", *left_out]))
    except database.DatabaseError as error:
        raise UserError(str(error).strip()) from error
    finally:
        if writer.results:
            # The reasons may hold paths, which the record does not.
            facts += [note.partition(", because")[0] for note in left_out]
            record.write(directory / output.RECORD, facts)
            output.write_report(directory, writer.results)
            print("", tables.render(writer.results), *left_out, sep="\n", flush=True)
            say(f"The results are in {directory}")


def _possible(options: Options, cases: Sequence[Case], left_out: list[str]) -> list[Case]:
    """The cases that can run.  Say why the others cannot."""
    unavailable = {}
    for dataset in dict.fromkeys(case.dataset for case in cases):
        try:
            dataset.fetch()
        except UserError as error:
            unavailable[dataset] = f"the data could not be fetched: {error}"
    by_reason: dict[str | None, list[Case]] = {}
    for case in cases:
        is_parallel = options.paired and case.workload.needs_workers
        reason = "--paired times serial plans" if is_parallel else unavailable.get(case.dataset)
        if case.workload.is_sampled and any(options.temp_limits):
            reason = "--temp-limits is for queries"
        by_reason.setdefault(reason, []).append(case)
    for reason, some in by_reason.items():
        if reason:
            left_out.append(f"Left out: {', '.join(map(str, some))}, because {reason}")
    return by_reason.get(None, [])


def _measure(
    stack: ExitStack, options: Options, cases: list[Case], writer: ResultWriter, facts: list[str]
) -> None:
    facts += ["", f"options: {options.shareable()}"]
    if options.server:
        servers = [Server(stack, options.server)]
    else:
        say("Starting a throwaway cluster" + " for each build" * (len(options.builds) > 1))
        limits = Limits(stack, options, preflight.temp_space(options, cases))
        facts += [f"file system of temporary files: {limits.file_system}", *limits.facts]
        if warning := summary.file_system_warning(limits.file_system):
            say(warning)
        settings = server_settings(options, cases)
        servers = [
            ThrowawayServer(stack, build, options.work_dir, settings, limits)
            for build in options.builds
        ]
    facts += [f"machine: {record.machine()}"] if servers[0].is_local else []
    for server in servers:
        facts += _describe(server)
    runner = Runner(servers, options, writer)
    try:
        runner.run(cases)
    finally:
        if runner.skipped:
            facts.append(f"skipped, as they did not spill: {', '.join(runner.skipped)}")


def _describe(server: Server) -> list[str]:
    query = "SELECT string_agg(name || '=' || current_setting(name), ' ' ORDER BY name)"
    settings = server.ask(f"{query} FROM pg_settings WHERE name = ANY (%s)", list(_SETTINGS))
    facts = [f"server: {server.version}; build {server.label or ''} {server.build_id}"]
    if not server.read_only:
        facts += record.libraries(server.ask("SELECT pg_read_file('/proc/self/maps')"))
    return [*facts, f"its defaults: {settings}"]
