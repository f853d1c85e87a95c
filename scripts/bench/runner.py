"""Take every case through loading, inspection and its interleaved timed runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import groupby

from bench import database, measure
from bench.measure import Inspection, Timing
from bench.model import Case, Dataset, Workload
from bench.options import Options
from bench.progress import Progress
from bench.results import Result, ResultWriter
from bench.units import format_size, format_work_mem
from tooling.errors import UserError

# Loading takes about as long as this many runs of a query.
_LOAD_WORK = 3


def rotated(methods: Sequence[str], turn: int) -> list[str]:
    """The methods in an order in which each takes its turn at going first."""
    first = turn % len(methods)
    return [*methods[first:], *methods[:first]]


def _size(dataset: Dataset) -> int:
    return max(1, dataset.table_bytes)


def _crowding(connections: int) -> float:
    return max(1, connections / len(os.sched_getaffinity(0)))


def _label(case: Case) -> str:
    duplicates = case.dataset.duplicates
    return case.workload.name + (f" d={duplicates}" if duplicates else "")


class Runner:
    def __init__(
        self,
        server: database.Server,
        options: Options,
        cases: Sequence[Case],
        writer: ResultWriter,
    ) -> None:
        offered = database.server_methods(server.control)
        self.methods = database.choose_methods(offered, options.methods)
        self.skipped: list[str] = []
        """The queries that did not spill."""
        self._is_patched = bool(offered)
        self._server = server
        self._options = options
        self._cases = cases
        self._writer = writer
        self._turn = 0
        loading = sum(map(self._load_work, {case.dataset for case in cases}))
        self._progress = Progress(loading + sum(map(self._case_work, cases)))

    def run(self) -> None:
        for dataset, cases in groupby(self._cases, key=lambda case: case.dataset):
            rows = self._server.load(dataset)
            if rows:
                self._progress.advance(self._load_work(dataset), f"loaded {rows} rows")
            for case in cases:
                try:
                    self._run_case(case, rows)
                except database.DatabaseError as error:
                    # The full text would point into the query as we wrapped it.
                    cause = error.diag.message_primary or error
                    raise UserError(f"{_label(case)} failed: {cause}") from error
        if not self._writer.results:
            raise UserError("no query wrote a temporary file; try a smaller --work-mem")

    def _load_work(self, dataset: Dataset) -> float:
        return _LOAD_WORK * dataset.table_bytes

    def _case_work(self, case: Case) -> float:
        timed = self._options.runs * sum(map(_crowding, self._options.connections))
        return _size(case.dataset) * len(self.methods) * (1 + timed)

    def _settings(self, workload: Workload, method: str) -> dict[str, str]:
        settings = dict(workload.settings)
        if workload.work_mem_kb:
            settings["work_mem"] = format_work_mem(workload.work_mem_kb)
        settings.update(self._options.settings)
        if self._is_patched:
            settings[database.SETTING] = method
        return settings

    def _run_case(self, case: Case, rows: int | None) -> None:
        inspections = self._inspect(case)
        if not inspections:
            return
        reference = None
        for connections in self._options.connections:
            for run in range(1, self._options.runs + 1):
                for method in rotated(self.methods, self._turn):
                    settings = self._settings(case.workload, method)
                    seen = inspections[method]
                    timing = measure.time_run(
                        self._server, case.workload, settings, connections, seen
                    )
                    reference = reference or (method, timing.answers[0])
                    for answer in timing.answers:
                        self._compare(case, reference, (method, answer))
                    if not timing.temp_bytes and not case.workload.may_fit:
                        raise UserError(f"{_label(case)} wrote no temporary file with {method}")
                    self._record(case, rows, method, run, timing, seen)
                self._turn += 1

    def _inspect(self, case: Case) -> dict[str, Inspection]:
        """Confirm what spills under each method; return nothing if the case is skipped."""
        workload = case.workload
        inspections: dict[str, Inspection] = {}
        for method in self.methods:
            self._server.settle()
            seen = measure.inspect(self._server, workload, self._settings(workload, method))
            if workload.may_fit:
                if not seen.spilled_bytes and not inspections:
                    self.skipped.append(workload.name)
                    self._progress.skip(self._case_work(case) - _size(case.dataset))
                    self._progress.advance(_size(case.dataset), f"{workload.name} does not spill")
                    return {}
            elif not (seen.spilled_bytes and workload.check(seen.evidence)):
                raise UserError(
                    f"{_label(case)} with {method} did not spill from {workload.expected} "
                    f"(plan: {seen.evidence.outline()}; {format_size(seen.spilled_bytes)} "
                    "spilled); try more --rows or a smaller --work-mem"
                )
            inspections[method] = seen
            first = self.methods[0]
            self._compare(case, (first, inspections[first].answer), (method, seen.answer))
            self._progress.advance(_size(case.dataset), f"{_label(case)} {method}: spills")
        return inspections

    def _compare(self, case: Case, first: tuple[str, object], second: tuple[str, object]) -> None:
        if first[1] == second[1] or self._options.ignore_answers:
            return
        hint = "; if it varies by itself, use --ignore-answers" if self._server.read_only else ""
        raise UserError(
            f"{_label(case)}: the answer with {second[0]} differs from an earlier one "
            f"with {first[0]}{hint}"
        )

    def _record(
        self, case: Case, rows: int | None, method: str, run: int, timing: Timing, seen: Inspection
    ) -> None:
        connections = len(timing.answers)
        neighbour_from, neighbour_to = self._options.neighbour or (None, None)
        self._writer.add(
            Result(
                workload=case.workload.name,
                rows=rows,
                duplicates=case.dataset.duplicates,
                connections=connections,
                method=method,
                run=run,
                wall_seconds=round(timing.wall_seconds, 4),
                cpu_seconds=None if timing.cpu_seconds is None else round(timing.cpu_seconds, 2),
                temp_bytes=timing.temp_bytes,
                written_bytes=timing.written_bytes,
                peak_temp_bytes_per_connection=seen.peak_temp_bytes,
                peak_memory_bytes_per_connection=seen.peak_memory_bytes,
                work_mem_kb=case.workload.work_mem_kb,
                memory_cap_bytes=self._options.memory_cap,
                disk_cap_bytes_per_second=self._options.disk_cap,
                caches_dropped=int(self._options.drop_caches),
                neighbour_from_seconds=neighbour_from,
                neighbour_to_seconds=neighbour_to,
            )
        )
        self._progress.advance(
            _size(case.dataset) * _crowding(connections),
            f"{_label(case)} w={connections} {method}, run {run}: "
            f"{timing.wall_seconds:.2f} s, {format_size(timing.temp_bytes)}",
        )
