"""Recognise, in a plan or in trace_sort's messages, that a given node spilled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Node = dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    plan: Node
    """EXPLAIN's top node in JSON; empty for a command without a plan."""
    messages: list[str]

    def nodes(self, node_type: str) -> list[Node]:
        return [node for node in _walk(self.plan) if node.get("Node Type") == node_type]

    def count(self, phrase: str) -> int:
        return sum(phrase in message for message in self.messages)

    def outline(self) -> str:
        names = [node["Node Type"] for node in _walk(self.plan) if node]
        return ", ".join(names) or "none"

    def used_workers(self) -> bool:
        return any(node.get("Workers Planned") for node in _walk(self.plan))


Check = Callable[[Evidence], bool]


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.get("Plans", ()):
        yield from _walk(child)


def any_plan(_evidence: Evidence) -> bool:
    """For where the mere existence of a temporary file is proof enough."""
    return True


def serial_hash_join(evidence: Evidence) -> bool:
    return not evidence.used_workers() and any(
        node["Hash Batches"] > 1 for node in evidence.nodes("Hash")
    )


def parallel_hash_join(evidence: Evidence) -> bool:
    return any(node["Workers Launched"] > 0 for node in evidence.nodes("Gather")) and any(
        node["Parallel Aware"] and node["Hash Batches"] > 1 for node in evidence.nodes("Hash")
    )


def rescanned_materialize(evidence: Evidence) -> bool:
    return any(
        node.get("Storage") == "Disk" and node["Actual Loops"] > 1
        for node in evidence.nodes("Materialize")
    )


def shared_cte(evidence: Evidence) -> bool:
    readers = [node for node in evidence.nodes("CTE Scan") if node.get("Storage") == "Disk"]
    return len(readers) > 1


def window(evidence: Evidence) -> bool:
    return any(node.get("Storage") == "Disk" for node in evidence.nodes("WindowAgg"))


def function_scan(evidence: Evidence) -> bool:
    return any(node["Temp Written Blocks"] > 0 for node in evidence.nodes("Function Scan"))


def materialized_cursor(evidence: Evidence) -> bool:
    return evidence.outline().startswith("Materialize")


def held_cursor(evidence: Evidence) -> bool:
    """A bare scan cannot spill, so a temporary file is the cursor's own."""
    return evidence.outline() == "Seq Scan"


def merge_join_over_sort(evidence: Evidence) -> bool:
    """An inner sort that returns more rows than it was given has been restored."""
    inner_sides = (join["Plans"][1] for join in evidence.nodes("Merge Join"))
    return any(
        inner.get("Sort Space Type") == "Disk"
        and inner["Actual Rows"] > inner["Plans"][0]["Actual Rows"]
        for inner in inner_sides
    )


def single_pass_sort(evidence: Evidence) -> bool:
    return evidence.count("starting merge pass") == 1


def multi_pass_sort(evidence: Evidence) -> bool:
    return evidence.count("starting merge pass") > 1


def serial_index_sort(evidence: Evidence) -> bool:
    return evidence.count("external sort of worker -1 ended") > 0 and not evidence.count("parallel")


def parallel_index_sort(evidence: Evidence) -> bool:
    """Participants are numbered from 0, and the leader is one of them."""
    return evidence.count("parallel external sort of worker 1 ended") > 0


def hash_aggregate(evidence: Evidence) -> bool:
    return any(
        node["Strategy"] == "Hashed" and node["Disk Usage"] > 0
        for node in evidence.nodes("Aggregate")
    )
