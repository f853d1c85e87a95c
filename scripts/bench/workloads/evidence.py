"""Recognise, in a plan, in trace_sort's messages or in file names, that a given node spilled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

Node = dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    plan: Node = field(default_factory=dict)
    """EXPLAIN's top node in JSON; empty for a command without a plan."""
    messages: list[str] = field(default_factory=list)
    suffixes: set[str] = field(default_factory=set)
    """The parts after a dot in the names of the files that were seen."""

    def values(self, node_type: str, key: str) -> list[Any]:
        nodes = (node for node in _walk(self.plan) if node.get("Node Type") == node_type)
        return [node[key] for node in nodes if key in node]

    def count(self, phrase: str) -> int:
        return sum(phrase in message for message in self.messages)

    def outline(self) -> str:
        return ", ".join(node["Node Type"] for node in _walk(self.plan) if node) or "none"

    def used_workers(self) -> bool:
        return any(node.get("Workers Planned") for node in _walk(self.plan))

    def batches(self) -> int:
        """Of the hash join that had most; 0 if there was none."""
        return int(max(self.values("Hash", "Hash Batches"), default=0))

    def stored(self, node_type: str) -> int:
        """How many nodes of a type read a tuplestore on disk."""
        return self.values(node_type, "Storage").count("Disk")


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("Plans", ()):
        yield from _walk(child)


@dataclass(frozen=True)
class Spill:
    source: str
    is_shown_by: Callable[[Evidence], bool]


def hash_join(batches: int | None = None, join_type: str = "Inner") -> Spill:
    return Spill(
        "a serial hash join" + (f" of {batches} batches" if batches else ""),
        lambda e: not e.used_workers()
        and e.values("Hash Join", "Join Type") == [join_type]
        and (e.batches() == batches if batches else e.batches() > 1),
    )


def rescanned(node_type: str) -> Spill:
    return Spill(
        f"a rescanned {node_type} node",
        lambda e: e.stored(node_type) > 0 and max(e.values(node_type, "Actual Loops")) > 1,
    )


def _restores_marks(evidence: Evidence) -> bool:
    """An inner sort that returns more rows than it was given has been restored."""
    return any(
        inner.get("Sort Space Type") == "Disk"
        and inner["Actual Rows"] > inner["Plans"][0]["Actual Rows"]
        for _, inner in evidence.values("Merge Join", "Plans")
    )


PARALLEL_HASH_JOIN = Spill(
    "a parallel hash join",
    lambda e: any(e.values("Gather", "Workers Launched"))
    and any(e.values("Hash", "Parallel Aware"))
    and e.batches() > 1,
)
SHARED_CTE = Spill("a CTE with several readers", lambda e: e.stored("CTE Scan") > 1)
WINDOW = Spill("a window function", lambda e: e.stored("WindowAgg") > 0)
FUNCTION = Spill(
    "a set-returning function", lambda e: any(e.values("Function Scan", "Temp Written Blocks"))
)
SCROLL_CURSOR = Spill("a scrollable cursor", lambda e: e.outline().startswith("Materialize"))
# A bare scan cannot spill, so a temporary file is the cursor's own.
HELD_CURSOR = Spill("a WITH HOLD cursor", lambda e: e.outline() == "Seq Scan")
MERGE_JOIN = Spill("a merge join that restores marks in a sort", _restores_marks)
SORT = Spill("a sort", lambda e: e.count("starting merge pass") > 0)
ONE_PASS = Spill("a sort with one merge pass", lambda e: e.count("starting merge pass") == 1)
PASSES = Spill("a sort with several merge passes", lambda e: e.count("starting merge pass") > 1)
INDEX = Spill(
    "a serial index build",
    lambda e: e.count("external sort of worker -1 ended") > 0 and not e.count("parallel"),
)
# Participants are numbered from 0, and the leader is one of them.
PARALLEL_INDEX = Spill(
    "a parallel index build", lambda e: e.count("parallel external sort of worker 1 ended") > 0
)
HASH_AGGREGATE = Spill("a hash aggregation", lambda e: any(e.values("Aggregate", "Disk Usage")))
DECODING = Spill("logical decoding", lambda e: "spill" in e.suffixes)
APPLY = Spill("an apply worker", lambda e: "changes" in e.suffixes)
