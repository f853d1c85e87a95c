"""What the benchmark runs: cases, each a workload on a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from bench.evidence import Check

if TYPE_CHECKING:
    from bench.database import Connection


class Dataset(Protocol):
    """Tables that equal datasets fill alike, so that cases can share one load."""

    @property
    def duplicates(self) -> int | None: ...

    @property
    def table_bytes(self) -> int:
        """An upper estimate of the space that loading needs."""

    @property
    def spill_bytes(self) -> int:
        """An upper estimate of one connection's temporary files."""

    def load(self, connection: Connection) -> int | None:
        """Fill an empty schema; return the main table's number of rows."""


@dataclass(frozen=True)
class Workload:
    name: str
    statements: tuple[str, ...]
    """What is timed.  The rows that these return are the answer."""
    expected: str
    """What has to spill, in words."""
    check: Check
    work_mem_kb: int | None
    settings: Mapping[str, str] = field(default_factory=dict)
    is_query: bool = True
    """Is it a single query, which EXPLAIN ANALYZE can run?"""
    explain: str | None = None
    """If not, a statement whose plain EXPLAIN gives the plan."""
    audit: str | None = None
    """A costly query that extends the answer, in the untimed pass alone."""
    other_writes: str | None = None
    """A query for the bytes that the statements wrote outside temporary files."""
    may_fit: bool = False
    """Skip it, rather than fail, if it does not spill."""


@dataclass(frozen=True)
class Case:
    dataset: Dataset
    workload: Workload


def digest(query: str) -> str:
    """Reduce any query's rows, in whatever order, to one row on the server."""
    return (
        "SELECT pg_catalog.count(*),"
        " pg_catalog.sum(pg_catalog.hashtextextended(ROW(answer.*)::pg_catalog.text, 0))"
        f" FROM (\n{query}\n) AS answer"
    )
