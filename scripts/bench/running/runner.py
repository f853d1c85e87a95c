"""Take every case through loading, inspection and its timed runs, on every server."""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from bench import database, procfs
from bench.options import Options
from bench.progress import Progress, say
from bench.reports.results import BASELINE, CONTROL, YARDSTICKS, Result, ResultWriter, fingerprint
from bench.running import measure, sessions
from bench.running.measure import Run
from bench.running.server import Server
from bench.running.sessions import Arm, OverLimitError
from bench.units import format_size, format_work_mem
from bench.workloads.evidence import used_workers
from bench.workloads.model import SERIAL, Case
from tooling.errors import UserError
from tooling.setting import SETTING

_LIMIT = "temp_file_limit"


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


@contextmanager
def _blaming(case: Case) -> Iterator[None]:
    try:
        yield
    except database.DatabaseError as error:
        raise UserError(f"{case} failed: {database.cause(error)}") from error
    except OverLimitError as error:
        raise UserError(f"{case} failed with {error.arm}: {error}") from error


class Runner:
    def __init__(
        self, servers: Sequence[Server], options: Options, writer: ResultWriter, facts: list[str]
    ) -> None:
        self._arms = choose_arms(servers, options.methods)
        self._servers, self._options, self._writer, self._facts = servers, options, writer, facts
        self._turn = 0
        self._rows: int | None = None
        self._answers: dict[tuple[str, bool], tuple[Arm, object]] = {}
        """The first of each workload on the present data, timed and untimed."""
        runs = 1 + options.runs * len(options.connections)
        self._case_steps = len(self._arms) * len(options.factors) * runs

    def run(self, cases: Sequence[Case]) -> None:
        self._progress = Progress(len(cases) * self._case_steps)
        rows_before = len(self._writer.results)
        # The planner's choice of batches, which a dataset may arrange, rests on these.
        memory = {n: v for n, v in self._options.settings if n == "hash_mem_multiplier"}
        memory["work_mem"] = f"{self._options.work_mem_kb}kB"
        for dataset in dict.fromkeys(case.dataset for case in cases):
            for server in self._servers:
                self._rows = server.load(dataset, memory)
            self._answers.clear()
            # Whatever is wrong with a query shows before any is timed.
            own = [case for case in cases if case.dataset == dataset]
            self._plan([case for case in own if not case.workload.spill])
            for case, seen in [each for one in own for each in self._prepare(one)]:
                for count in self._options.connections:
                    with _blaming(case):
                        self._time(case, seen, count)
        if len(self._writer.results) == rows_before:
            raise UserError("no query wrote a temporary file; try a smaller --work-mem")

    def _configured(self, case: Case, arm: Arm, raw: Run | None = None) -> Arm:
        """With its settings and its limit, which is a multiple of what the raw run spilled."""
        settings = {**(SERIAL if self._options.paired else {}), **case.workload.settings}
        if kilobytes := case.workload.work_mem_kb or self._options.work_mem_kb:
            settings["work_mem"] = settings["maintenance_work_mem"] = format_work_mem(kilobytes)
        settings.update(self._options.settings)
        if arm.server.methods:
            settings[SETTING] = arm.method
        factor, sizes, room = case.limit, raw.columns if raw else {}, None
        if any(self._options.temp_limits):
            settings[_LIMIT] = str(math.ceil(factor * sizes["temp_bytes"] / 1024) if factor else -1)
        elif factor:  # A very short query may end before its files are seen.
            room = math.ceil(factor * sizes.get(measure.PEAK_SPACE, sizes["temp_bytes"]))
        return replace(arm, settings=settings, room=room)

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

    def _prepare(self, case: Case) -> Iterator[tuple[Case, dict[Arm, Run | None]]]:
        """The case under each limit, with each arm's untimed run; nothing if it does not spill."""
        first = self._arms[0]
        if any(self._options.factors):  # They are multiples of what this one spills.
            first = replace(first, method=BASELINE)
        raw = self._inspect(case, self._configured(case, first))
        if not (raw and raw.columns["written_bytes"]):
            self._facts.append(f"skipped, as it did not spill: {case}")
            self._progress.left -= self._case_steps - 1
            return
        for factor in self._options.factors:
            limited = replace(case, limit=factor)
            arms = [self._configured(limited, arm, raw) for arm in self._arms]
            known = {} if factor else {first: raw}
            yield limited, {arm: known.get(arm) or self._inspect(limited, arm) for arm in arms}

    def _inspect(self, case: Case, arm: Arm) -> Run | None:
        """Confirm what spills.  None if the arm does not complete under the case's limit."""
        with _blaming(case):
            try:
                seen = measure.inspect(arm, case.workload)
            except OverLimitError:
                if not case.limit:
                    raise
                return None
        spill, written = case.workload.spill, seen.columns["written_bytes"]
        if spill and not (written and spill.is_shown_by(seen.evidence)):
            raise UserError(
                f"{case} with {arm} did not spill from {spill.source} ({format_size(written)} "
                f"spilled); try other --rows or a smaller --work-mem\n{seen.evidence[:2000]}"
            )
        if self._options.paired and used_workers(seen.evidence):
            raise UserError(f"{case} has a parallel plan, which --paired cannot time")
        self._compare(case, arm, seen, is_timed=False)
        self._progress.advance(f"{case} {'spills' if written else 'does not spill'} with {arm}")
        return seen

    def _time(self, case: Case, inspections: dict[Arm, Run | None], count: int) -> None:
        fitting = {arm: seen for arm, seen in inspections.items() if seen}
        for arm in (arm for arm in inspections if arm not in fitting):
            self._record_failure(case, arm, count)
        number = 1
        while fitting and number <= self._options.runs:
            try:
                for arm, run in self._round(case, fitting, count):
                    self._compare(case, arm, run, is_timed=True)
                    if case.workload.spill and not run.columns["temp_bytes"]:
                        raise UserError(f"{case} wrote no temporary file with {arm}")
                    row = self._record(case, arm, count, run=number, **run.columns)
                    seconds = row.cpu_seconds if self._options.paired else row.wall_seconds
                    message = f"{case} w={count} {arm}, run {number}: {seconds:.3f} s"
                    self._progress.left += arm.method == CONTROL
                    self._progress.advance(f"{message}, {format_size(row.temp_bytes or 0)}")
                number += 1
            except OverLimitError as error:  # What auto stores varies from run to run.
                if not case.limit:
                    raise
                # If it is the control that failed, it stands for its twin.
                arm = replace(error.arm, method=error.arm.settings.get(SETTING, BASELINE))
                del fitting[arm]
                self._record_failure(case, arm, count)

    def _round(self, case: Case, seen: dict[Arm, Run], count: int) -> Iterator[tuple[Arm, Run]]:
        """One run of each arm.  They take turns at going first."""
        if self._options.paired:
            baseline = min(seen, key=lambda arm: YARDSTICKS.index(arm.method))
            seen = {**seen, replace(baseline, method=CONTROL): seen[baseline]}
        first, self._turn = self._turn % len(seen), self._turn + 1
        order = [*seen.items()][first:] + [*seen.items()][:first]
        if self._options.paired:
            runs = measure.paired(dict(order), case.workload, count, self._options.seconds)
            return ((arm, runs[arm]) for arm in seen)
        return ((arm, measure.by_clock(arm, case.workload, count, its)) for arm, its in order)

    def _compare(self, case: Case, arm: Arm, run: Run, is_timed: bool) -> None:
        for answer in () if self._options.ignore_answers else run.answers:
            first, wanted = self._answers.setdefault((case.workload.name, is_timed), (arm, answer))
            if answer != wanted:
                hint = "; if it varies by itself, use --ignore-answers" * bool(self._options.server)
                raise UserError(
                    f"{case}: the answer with {arm} differs from an earlier one with {first}{hint}"
                )

    def _record_failure(self, case: Case, arm: Arm, count: int) -> None:
        queries = 0 if self._options.paired else None
        self._record(case, arm, count, run=1, wall_seconds=0, over_limit=1, paired_queries=queries)
        self._progress.left -= self._options.runs
        say(f"{case} w={count} {arm}: over the limit")

    def _record(self, case: Case, arm: Arm, count: int, **measured: Any) -> Result:
        options, server = self._options, arm.server
        neighbour_from, neighbour_to = options.neighbour or (None, None)
        free = shutil.disk_usage(server.limits.temp).free if server.limits else None
        result = Result(
            workload=case.workload.name,
            rows=self._rows,
            duplicates=case.duplicates,
            connections=count,
            method=arm.method,
            work_mem_kb=case.workload.work_mem_kb or options.work_mem_kb,
            memory_cap_bytes=options.memory_cap,
            cache_modelled=int(not options.hold_memory) if options.memory_cap else None,
            disk=options.disk,
            disk_cap_bytes_per_second=options.disk_cap,
            dirty_cap_bytes=options.dirty_cap,
            caches_dropped=int(options.drop_caches),
            neighbour_from_seconds=neighbour_from,
            neighbour_to_seconds=neighbour_to,
            temp_file_limit_bytes=server.temp_file_limit(arm.settings.get(_LIMIT)),
            limit_factor=None if arm.room else case.limit,
            room_factor=case.limit if arm.room else None,
            free_bytes=count * arm.room if arm.room else free,
            build=server.label,
            build_id=server.build_id,
            query_id=fingerprint(case.workload.statements[0]) if options.queries else None,
            settings=" ".join(map("=".join, sorted(dict(options.settings).items()))) or None,
            file_system=server.limits.file_system if server.limits else None,
            machine=procfs.machine() if server.is_local else None,
            invocation=self._writer.invocation,
            **measured,
        )
        self._writer.add(result)
        return result
