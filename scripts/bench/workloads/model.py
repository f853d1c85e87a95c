"""What the benchmark runs: cases, each a workload on a dataset."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bench.workloads.evidence import Spill
from tooling.process import Command

SERIAL = {"max_parallel_workers_per_gather": "0", "max_parallel_maintenance_workers": "0"}


@dataclass(frozen=True)
class Dataset:
    """How tables are made.  Cases with equal datasets share one load."""

    table_bytes: int = 0
    spill_bytes: int = 0
    """Upper estimates of what loading needs, and of what one connection spills."""
    create: str = ""
    inputs: Callable[[], Mapping[str, Command]] = field(default=dict, compare=False)
    """Downloads, or raises UserError; returns a command that prints CSV for each COPY."""
    fill: str = ""
    """The SQL that follows the COPY commands, in the same transaction."""
    replicate: tuple[str, ...] = ()
    """Later transactions, which need a server with logical replication."""
    main_table: str = "t"


@dataclass(frozen=True)
class Workload:
    name: str
    statements: tuple[str, ...]
    """What is timed.  The rows that these return are the answer."""
    spill: Spill | None
    """What has to spill.  If None anything may, and if nothing does the workload is skipped."""
    settings: Mapping[str, str] = field(default_factory=SERIAL.copy)
    work_mem_kb: int | None = None
    """In place of the one that was asked for."""
    explain: str | None = None
    """For several statements, one whose plain EXPLAIN gives the plan."""
    audit: str | None = None
    """A costly query that extends the answer, in the untimed pass alone."""
    other_writes: str | None = None
    """A query for the bytes that the statements wrote outside temporary files."""
    is_sampled: bool = False
    """Do the statistics miss its files?  Then their size is the peak of the untimed pass."""
    is_delegated: bool = False
    """Do processes other than the session's do the work?"""

    @property
    def is_query(self) -> bool:
        """Can EXPLAIN ANALYZE run it?"""
        return len(self.statements) == 1 and not self.is_sampled

    @property
    def needs_workers(self) -> bool:
        return self.is_delegated or any(self.settings.get(name, "0") != "0" for name in SERIAL)


@dataclass(frozen=True)
class Case:
    dataset: Dataset
    workload: Workload
    duplicates: int | None = None
    limit: float | None = None
    """temp_file_limit or the free space, as a multiple of what the workload spills uncompressed."""

    def __str__(self) -> str:
        duplicates = f" d={self.duplicates}" if self.duplicates else ""
        return self.workload.name + duplicates + (f" {self.limit:g}x" if self.limit else "")
