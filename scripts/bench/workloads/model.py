"""What the benchmark runs: cases, each a workload on a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from bench.workloads.evidence import Spill

if TYPE_CHECKING:
    from bench.database import Connection as Connection
else:
    Connection = object  # Workloads are listed before psycopg is installed.

SERIAL = {"max_parallel_workers_per_gather": "0", "max_parallel_maintenance_workers": "0"}


@dataclass(frozen=True)
class Dataset:
    """Tables that equal datasets fill alike, so that cases can share one load.

    The base class stands for whatever a user's own server holds.
    """

    is_replicated: ClassVar[bool] = False
    """Does it need a server with logical replication?"""

    def space(self) -> tuple[int, int]:
        """Upper estimates of the bytes that loading needs, and that one connection spills."""
        return 0, 0

    def fetch(self) -> None:
        """Download what loading needs, or raise UserError."""

    def load(self, connection: Connection) -> int | None:
        """Fill and analyze an empty schema; return the main table's number of rows."""
        return None

    def finish(self, connection: Connection) -> None:
        """Do what cannot be done in the transaction that loads."""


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
    """temp_file_limit, as a multiple of what the workload spills uncompressed."""

    def __str__(self) -> str:
        duplicates = f" d={self.duplicates}" if self.duplicates else ""
        return self.workload.name + duplicates + (f" {self.limit:g}x" if self.limit else "")
