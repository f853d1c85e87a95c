"""What is run: the catalogue of workloads, by name and by group."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.workloads import md5, real, replication, tpch, wide
from bench.workloads.model import Case


@dataclass(frozen=True)
class Sizes:
    rows: Sequence[int] | None = None
    """None for each group's default."""
    duplicates: Sequence[int] = (1, 1000)
    tpch_scale: float = 1
    real_scale: float = 1
    work_mem_kb: int | None = 4096


def _catalogue(sizes: Sizes) -> dict[str, list[Case]]:
    counts = sizes.rows or [500_000]
    tables = [(rows, d) for rows in counts for d in sizes.duplicates]
    longer = [(rows, d) for rows in sizes.rows or [4_000_000] for d in sizes.duplicates]
    memory, grouped = sizes.work_mem_kb or 0, md5.grouped_join("hashjoin-grouped")
    return {
        "paths": [c for rows, d in tables for c in md5.cases(rows, d, *md5.paths(rows, memory))],
        "grouped": [c for table in tables for c in md5.cases(*table, grouped)],
        "batches": [
            c for n in (256, 4096) for table in longer for c in md5.many_batches(*table, n)
        ],
        "long": [c for table in tables for c in md5.cases(*table, md5.LONG_JOIN)],
        "text": [case for rows in counts for case in wide.text(rows)],
        "bytea": [case for rows in counts for case in wide.bytea(rows)],
        "real": real.cases(sizes.real_scale),
        "small": real.small(sizes.real_scale),
        "large": real.large(sizes.real_scale),
        "rereading": real.rereading(sizes.real_scale),
        "replication": replication.cases(sizes.real_scale),
        "tpch": tpch.cases(sizes.tpch_scale),
    }


def groups() -> dict[str, list[str]]:
    """The names of the workloads in each group."""
    catalogue = _catalogue(Sizes(duplicates=[1]))
    return {group: [case.workload.name for case in cases] for group, cases in catalogue.items()}


def select(names: Iterable[str], sizes: Sizes) -> list[Case]:
    """The cases of the given workloads and groups.  "all" spares the disk the large ones."""
    wanted = set(names)
    return [
        case
        for group, cases in _catalogue(sizes).items()
        for case in cases
        if wanted & {group, case.workload.name} or ("all" in wanted and group != "large")
    ]
