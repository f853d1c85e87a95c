"""Take every case through loading, inspection and its timed runs, on every server."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Optional

from bench import database
from bench.options import Options
from bench.progress import Progress
from bench.reports import record
from bench.reports.results import BASELINE, CONTROL, YARDSTICKS, Result, ResultWriter, fingerprint
from bench.running import sessions, timing
from bench.running.inspection import Inspection, inspect
from bench.running.server import Server
from bench.running.sessions import Arm, OverLimitError
from bench.units import MB, format_size, format_work_mem
from bench.workloads.model import SERIAL, Case, Dataset
from tooling.errors import UserError
from tooling.setting import SETTING

# For the estimate of the time left: a query works through about this much of a
# table in a second, and loading takes as long as a few queries.
_BYTES_PER_SECOND = 80 * MB
_LOAD_QUERIES = 3
_LIMIT = "temp_file_limit"

Inspections = dict[Arm, Optional[Inspection]]


def choose_arms(servers: Sequence[Server], wanted: Sequence[str] | None) -> list[Arm]:
    """Each server runs those of the wanted methods that it has; an unpatched one has none."""
    offered = list(dict.fromkeys(method for server in servers for method in server.methods))
    if not offered and list(wanted or ()) != [BASELINE]:
        raise UserError(
            f"this server has no setting {SETTING}: it was built without the patches. "
            f"Only --methods {BASELINE} can run on it"
        )
    for method in wanted or ():
        if offered and method not in offered:
            raise UserError(f"this server lacks the method {method}; it has {', '.join(offered)}")
    arms = []
    for server in servers:
        methods = [each for each in wanted or offered if each in (server.methods or [BASELINE])]
        if not methods:
            raise UserError(f"the build {server.label} has none of the methods; add {BASELINE}")
        arms += [Arm(server, method) for method in methods]
    return arms


def _query_seconds(dataset: Dataset) -> float:
    return max(0.1, dataset.space()[0] / _BYTES_PER_SECOND)


@contextmanager
def _blaming(case: Case) -> Iterator[None]:
    try:
        yield
    except database.DatabaseError as error:
        raise UserError(f"{case} failed: {database.cause(error)}") from error
    except OverLimitError as error:
        raise UserError(f"{case} failed with {error.arm}: {error}") from error


class Runner:
    def __init__(self, servers: Sequence[Server], options: Options, writer: ResultWriter) -> None:
        self.skipped: list[str] = []
        """The queries that did not spill."""
        self._arms = choose_arms(servers, options.methods)
        self._servers = servers
        self._options = options
        self._writer = writer
        self._turn = 0
        self._rows: int | None = None
        self._answers: dict[tuple[str, bool], tuple[Arm, object]] = {}
        """The first of each workload on the present data, timed and untimed."""

    def run(self, cases: Sequence[Case]) -> None:
        loads = {c.dataset: _LOAD_QUERIES * _query_seconds(c.dataset) for c in cases}
        work = sum(loads.values()) * len(self._servers) + sum(map(self._case_work, cases))
        self._progress = Progress(work)
        # The planner's choice of batches, which a dataset may arrange, rests on these.
        memory = {n: v for n, v in self._options.settings if n == "hash_mem_multiplier"}
        memory["work_mem"] = f"{self._options.work_mem_kb}kB"
        for dataset, load_work in loads.items():
            for server in self._servers:
                self._rows = server.load(dataset, memory)
                if self._rows:
                    self._progress.advance(load_work, f"loaded {self._rows} rows")
            # Whatever is wrong with a query shows before any is timed.
            own = [case for case in cases if case.dataset == dataset]
            self._plan([case for case in own if not case.workload.spill])
            self._answers.clear()
            for case, inspections in [each for one in own for each in self._prepare(one)]:
                with _blaming(case):
                    self._time(case, inspections)
        if len(self.skipped) == len(cases):
            raise UserError("no query wrote a temporary file; try a smaller --work-mem")

    def _run_work(self, case: Case, connections: int) -> float:
        """The seconds that one arm's share of a run may take."""
        crowding = max(1, connections / len(os.sched_getaffinity(0)))
        paired = self._options.seconds / len(self._arms) if self._options.paired else 0
        return paired + _query_seconds(case.dataset) * crowding

    def _case_work(self, case: Case) -> float:
        timed = sum(self._run_work(case, count) for count in self._options.connections)
        return (
            len(self._arms)
            * len(self._options.temp_limits)
            * (_query_seconds(case.dataset) + self._options.runs * timed)
        )

    def _configured(self, case: Case, arm: Arm) -> Arm:
        settings = {**(SERIAL if self._options.paired else {}), **case.workload.settings}
        if kilobytes := case.workload.work_mem_kb or self._options.work_mem_kb:
            settings["work_mem"] = settings["maintenance_work_mem"] = format_work_mem(kilobytes)
        settings.update(self._options.settings)
        if arm.server.methods:
            settings[SETTING] = arm.method
        return replace(arm, settings={**settings, **arm.settings})

    def _plan(self, cases: Sequence[Case]) -> None:
        mistakes = []
        for case in cases:
            with sessions.opened([self._configured(case, self._arms[0])]) as [session]:
                try:
                    session.run([f"EXPLAIN {case.workload.statements[0]}"])
                except database.DatabaseError as error:
                    mistakes.append(f"{case} failed: {database.cause(error)}")
        if mistakes:
            raise UserError("\n".join(mistakes))

    def _prepare(self, case: Case) -> Iterator[tuple[Case, Inspections]]:
        """The case under each limit, with what spills in each arm; nothing if it is skipped."""
        first = self._arms[0]
        # Limits are multiples of what this one spills.
        if any(self._options.temp_limits):
            first = replace(first, method=BASELINE, settings={_LIMIT: "-1"})
        raw = self._inspect(case, first)
        if not (raw and raw.written_bytes):
            self.skipped.append(case.workload.name)
            self._progress.skip(self._case_work(case) - _query_seconds(case.dataset))
            return
        for factor in self._options.temp_limits:
            limited, arms = replace(case, limit=factor), self._arms
            if any(self._options.temp_limits):
                kilobytes = math.ceil(factor * raw.temp_bytes / 1024) if factor else -1
                arms = [replace(arm, settings={_LIMIT: str(kilobytes)}) for arm in arms]
            yield (
                limited,
                {
                    self._configured(case, arm): raw
                    if arm == first and not factor
                    else self._inspect(limited, arm)
                    for arm in arms
                },
            )

    def _inspect(self, case: Case, arm: Arm) -> Inspection | None:
        """Confirm what spills.  None if the arm does not complete under the case's limit."""
        spill, work = case.workload.spill, _query_seconds(case.dataset)
        with _blaming(case):
            try:
                seen = inspect(self._configured(case, arm), case.workload)
            except OverLimitError:
                if not case.limit:
                    raise
                return None
        if spill and not (seen.written_bytes and spill.is_shown_by(seen.evidence)):
            raise UserError(
                f"{case} with {arm} did not spill from {spill.source} "
                f"(plan: {seen.evidence.outline()}; {format_size(seen.written_bytes)} "
                "spilled); try other --rows or a smaller --work-mem"
            )
        if self._options.paired and seen.evidence.used_workers():
            raise UserError(f"{case} has a parallel plan, which --paired cannot time")
        self._compare(case, arm, seen.answer, is_timed=False)
        outcome = "spills" if seen.written_bytes else "does not spill"
        self._progress.advance(work, f"{case} {outcome} with {arm}")
        return seen

    def _time(self, case: Case, inspections: Inspections) -> None:
        measure = self._paired if self._options.paired else self._interleaved
        for count in self._options.connections:
            fitting = {arm: seen for arm, seen in inspections.items() if seen}
            for arm in (arm for arm in inspections if arm not in fitting):
                self._record(case, arm, count, 1, None, Inspection())
            number = 1
            while fitting and number <= self._options.runs:
                try:
                    for arm, seen, run in measure(case, fitting, count):
                        for answer in run.answers:
                            self._compare(case, arm, answer, is_timed=True)
                        if case.workload.spill and not run.temp_bytes:
                            raise UserError(f"{case} wrote no temporary file with {arm}")
                        self._record(case, arm, count, number, run, seen)
                except OverLimitError as error:  # What auto stores varies from run to run.
                    if not case.limit:
                        raise
                    arm = next(
                        a
                        for a in fitting
                        if a.server is error.arm.server and a.settings == error.arm.settings
                    )
                    self._record(case, arm, count, number, None, fitting.pop(arm))
                else:
                    number += 1
                    self._turn += 1

    def _in_turn(self, arms: list[Arm]) -> list[Arm]:
        """An order in which each takes its turn at going first."""
        first = self._turn % len(arms)
        return arms[first:] + arms[:first]

    def _interleaved(
        self, case: Case, seen: dict[Arm, Inspection], count: int
    ) -> Iterator[tuple[Arm, Inspection, timing.Timing]]:
        for arm in self._in_turn(list(seen)):
            yield arm, seen[arm], timing.by_clock(arm, case.workload, count, seen[arm])

    def _paired(
        self, case: Case, seen: dict[Arm, Inspection], count: int
    ) -> Iterator[tuple[Arm, Inspection, timing.Timing]]:
        baseline = min(seen, key=lambda arm: YARDSTICKS.index(arm.method))
        seen = {**seen, replace(baseline, method=CONTROL): seen[baseline]}
        order = self._in_turn(list(seen))
        runs = dict(zip(order, timing.paired(order, case.workload, self._options.seconds)))
        for arm, its in seen.items():
            run = replace(runs[arm], temp_bytes=its.temp_bytes, written_bytes=its.written_bytes)
            yield arm, its, run

    def _compare(self, case: Case, arm: Arm, answer: object, is_timed: bool) -> None:
        first, expected = self._answers.setdefault((case.workload.name, is_timed), (arm, answer))
        if answer != expected and not self._options.ignore_answers:
            raise UserError(
                f"{case}: the answer with {arm} differs from an earlier one with {first}"
                + ("; if it varies by itself, use --ignore-answers" if self._options.server else "")
            )

    def _record(
        self,
        case: Case,
        arm: Arm,
        count: int,
        number: int,
        run: timing.Timing | None,
        seen: Inspection,
    ) -> None:
        """Without a run, record that the arm met the limit."""
        is_over, run = run is None, run or timing.Timing()
        limit = arm.server.temp_file_limit(arm.settings.get(_LIMIT))
        options = self._options
        neighbour_from, neighbour_to = options.neighbour or (None, None)
        self._writer.add(
            Result(
                workload=case.workload.name,
                rows=self._rows,
                duplicates=case.duplicates,
                connections=count,
                method=arm.method,
                run=number,
                wall_seconds=run.wall_seconds,
                cpu_seconds=run.cpu_seconds,
                temp_bytes=run.temp_bytes,
                written_bytes=run.written_bytes,
                peak_temp_bytes_per_connection=seen.peak_temp_bytes,
                peak_memory_bytes_per_connection=seen.peak_memory_bytes,
                work_mem_kb=case.workload.work_mem_kb or options.work_mem_kb,
                memory_cap_bytes=options.memory_cap,
                disk_cap_bytes_per_second=options.disk_cap,
                dirty_cap_bytes=options.dirty_cap,
                caches_dropped=int(options.drop_caches),
                neighbour_from_seconds=neighbour_from,
                neighbour_to_seconds=neighbour_to,
                batches=seen.evidence.batches() or None,
                paired_queries=len(run.answers) if options.paired else None,
                other_load=run.other_load,
                build=arm.server.label,
                build_id=arm.server.build_id,
                query_id=fingerprint(case.workload.statements[0]) if options.queries else None,
                settings=" ".join(map("=".join, sorted(dict(options.settings).items()))) or None,
                file_system=arm.server.file_system,
                machine=record.machine() if arm.server.is_local else None,
                invocation=self._writer.invocation,
                temp_file_limit_bytes=limit,
                limit_factor=case.limit,
                over_limit=int(is_over),
                free_bytes=arm.server.free_bytes(),
            )
        )
        if is_over:
            self._progress.advance(0, f"{case} w={count} {arm}: over the limit")
            return
        seconds = f"{run.cpu_seconds:.3f} s CPU" if options.paired else f"{run.wall_seconds:.2f} s"
        self._progress.advance(
            0 if arm.method == CONTROL else self._run_work(case, count),
            f"{case} w={count} {arm}, run {number}: {seconds}, {format_size(run.temp_bytes or 0)}",
        )
