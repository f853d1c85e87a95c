"""A whole run: check all that can be checked, build, start the servers, measure, report."""

from __future__ import annotations

import os
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from bench import database, limits, workloads
from bench.options import PROGRAM, Options
from bench.progress import say
from bench.reports import figures, output, tables
from bench.reports.results import ResultWriter
from bench.running.runner import Runner
from bench.running.server import Server, ThrowawayServer, server_settings
from bench.units import MB, format_size
from bench.workloads import evidence, queryfile
from bench.workloads.model import Case
from tooling import interrupt
from tooling.build import ensure_built
from tooling.errors import UserError
from tooling.unprivileged import is_reachable

_EMPTY_CLUSTER_BYTES = 200 * MB
_SPARE_TEMP_BYTES = 100 * MB


def run(parts: Sequence[Options]) -> None:
    """Whatever ends the run, stop the servers and then report the finished rows."""
    first = parts[0]
    directory = first.output or Path("results", time.strftime("%Y%m%d-%H%M%S"))
    output.check_free(directory, [output.RESULTS, output.RECORD, output.TABLE, output.CHART])
    if not first.server:
        for part in parts:
            _check_possible(part, _cases(part))
        limits.check_possible(first)
        builds = first.builds or [(None, ensure_built())]
        parts = [replace(part, builds=builds) for part in parts]

    writer = ResultWriter(directory / output.RESULTS)
    facts = output.preamble()
    left_out: list[str] = []
    try:
        for options in parts:
            possible = _possible(options, left_out)
            # Replication gets its own cluster, since its WAL would slow the others down.
            for is_replicated in (False, True):
                if cases := [c for c in possible if bool(c.dataset.replicate) == is_replicated]:
                    with interrupt.cleanup_stack() as stack:
                        if servers := _start(stack, options, cases, left_out):
                            facts += ["", f"options: {options.shareable}"]
                            facts += [fact for server in servers for fact in server.facts()]
                            Runner(servers, options, writer, facts).run(cases)
        if not writer.results:
            raise UserError("\n".join(["there is nothing to run", *left_out]))
    except database.DatabaseError as error:
        raise UserError(str(error).strip()) from error
    finally:
        if writer.results:
            # The reasons may hold paths, which the record does not.
            facts += [note.partition(", because")[0] for note in left_out]
            output.write_record(directory, facts)
            output.write_report(directory, writer.results)
            print("", tables.render(writer.results), *left_out, sep="\n", flush=True)
            say(f"The results are in {directory}")
    if first.is_default:
        print(figures.verdict(writer.results))


def _cases(options: Options) -> list[Case]:
    if options.queries:
        return queryfile.cases(options.queries)
    return workloads.select(options.workloads, options)


def _temp_space(options: Options, cases: Sequence[Case]) -> int:
    largest = max(case.dataset.spill_bytes for case in cases)
    spare = _SPARE_TEMP_BYTES + (limits.neighbour.FILE_BYTES if options.neighbour else 0)
    return largest * options.most_sessions + spare


def _check_possible(options: Options, cases: Sequence[Case]) -> None:
    """Refuse, before anything is built or loaded, a run that this machine cannot finish."""
    for _, bindir in options.builds:
        for program in ("postgres", "initdb"):
            if not os.access(bindir / program, os.X_OK):
                raise UserError(f"--bindir: there is no program {program} in {bindir}")
    cluster = max(case.dataset.table_bytes for case in cases) + _EMPTY_CLUSTER_BYTES
    needs: Counter[int] = Counter()
    for option, directory, size in (
        ("--work-dir", options.work_dir, cluster * max(1, len(options.builds))),
        ("--temp-dir", options.temp_dir, _temp_space(options, cases)),
    ):
        output.check_writable(directory, option)
        if not is_reachable(directory.resolve()):
            raise UserError(f"{option}: the server runs unprivileged and cannot enter {directory}")
        needs[device := directory.stat().st_dev] += size
        if needs[device] > (free := shutil.disk_usage(directory).free):
            raise UserError(
                f"this run needs about {format_size(needs[device])} in {directory}, which has "
                f"{format_size(free)} free; see --work-dir, --temp-dir, --rows and --connections"
            )


def _possible(options: Options, left_out: list[str]) -> list[Case]:
    """The cases that can run.  Say why the others cannot."""
    cases, unavailable = _cases(options), {}
    for dataset in dict.fromkeys(case.dataset for case in cases):
        try:
            dataset.inputs()
        except UserError as error:
            unavailable[dataset] = f"the data could not be fetched: {error}"
    by_reason: dict[str, list[Case]] = {}
    for case in cases:
        reason = unavailable.get(case.dataset, "")
        if options.paired and case.workload.needs_workers:
            reason = "--paired times serial plans"
        if case.workload.is_sampled and any(options.factors):
            reason = "--temp-limits and --disk-rooms are for queries"
        if case.workload.spill is evidence.HELD_CURSOR and any(options.disk_rooms):
            reason = "a held cursor ignores the tablespaces of --disk-rooms"
        by_reason.setdefault(reason, []).append(case)
    possible = by_reason.pop("", [])
    left_out += [f"Left out: {', '.join(map(str, c))}, because {r}" for r, c in by_reason.items()]
    return possible


def _start(
    stack: ExitStack, options: Options, cases: list[Case], left_out: list[str]
) -> list[Server]:
    if options.server:
        return [Server(stack, options.server)]
    try:
        conditions = limits.Limits(stack, options, _temp_space(options, cases))
    except (UserError, OSError) as error:
        if not (options.is_sample and (options.disk or options.disk_rooms)):
            raise
        kind = "slow" if options.disk else "nearly full"
        needs = " with FUSE, loop devices and Linux 6.5" * bool(options.disk)
        advice = f"To get it, as root{needs}: ./{PROGRAM} {options.shareable}"
        left_out.append(f"Left out: a {kind} disk, because {error}\n{advice}")
        return []
    say("Starting a throwaway cluster" + " for each build" * (len(options.builds) > 1))
    if warning := tables.file_system_warning(conditions.file_system):
        say(warning)
    settings = server_settings(options, cases)
    return [
        ThrowawayServer(stack, build, options.work_dir, settings, conditions)
        for build in options.builds
    ]
