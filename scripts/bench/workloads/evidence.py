"""Recognise that a given node spilled.

A run's evidence is one text: its plan, trace_sort's messages, and the names of its files.
"""

from __future__ import annotations

import re


class Spill:
    def __init__(self, source: str, *patterns: str, times: int = 1) -> None:
        """Every pattern must be found, and the last so many times."""
        self.source, self._patterns, self._times = source, patterns, times

    def is_shown_by(self, evidence: str) -> bool:
        counts = [len(re.findall(pattern, evidence, re.MULTILINE)) for pattern in self._patterns]
        return all(counts) and counts[-1] >= self._times


def used_workers(evidence: str) -> bool:
    return "Workers Planned: " in evidence


def batches(evidence: str) -> int:
    """Of the hash join that had most; 0 if there was none."""
    return max(map(int, re.findall(r"(?m)^ *Buckets: .* Batches: (\d+)", evidence)), default=0)


def blocks_written(evidence: str) -> int:
    """The top node's count includes all the others."""
    found = re.search(r"(?m)^ *Buffers: .*temp .*written=(\d+)", evidence)
    return int(found[1]) if found else 0


def _never(text: str) -> str:
    return rf"\A(?![\s\S]*{text})"


_SEVERAL = r"(?!1\b)\d+"
_STORED = r".*\n((?! *->).*\n)*? *Storage: Disk"  # Among the details of the node before it.
_PASS = r"starting merge pass[\s\S]*"


def hash_join(batches: int | None = None, node: str = "Hash Join") -> Spill:
    source = "a serial hash join" + (f" of {batches} batches" if batches else "")
    return Spill(source, node, rf"Buckets: .* Batches: {batches or _SEVERAL}\b", _never("Gather"))


def rescanned(node: str) -> Spill:
    return Spill(f"a rescanned {node} node", f"{node}.* loops={_SEVERAL}{_STORED}")


def merged_sorts(count: int) -> Spill:
    return Spill(f"{count} merged sorts", "Merge Append", "Sort Method: external", times=count)


def joins(count: int) -> Spill:
    return Spill(f"{count} hash joins", "Append", f"Buckets: .* Batches: {_SEVERAL}", times=count)


REPEATED_SORT = Spill("a repeated sort", r"Sort .* loops=\d{4,}.*\n.*\n *Sort Method: external")
GROWING_JOIN = Spill("a hash join that adds batches", r"Batches: (\d+) \(originally (?!\1\))")
PARALLEL_HASH_JOIN = Spill(
    "a parallel hash join", "Workers Launched: [1-9]", "Parallel Hash ", f"Batches: {_SEVERAL}"
)
SHARED_CTE = Spill("a CTE with several readers", rf"(CTE Scan{_STORED}[\s\S]*){{2}}")
WINDOW = Spill("a window function", f"WindowAgg{_STORED}")
FUNCTION = Spill("a set-returning function", r"Function Scan.*\n *Buffers: .*temp .*written=")
SCROLL_CURSOR = Spill("a scrollable cursor", "^Materialize")
# A bare scan cannot spill, so a temporary file is the cursor's own.
HELD_CURSOR = Spill("a WITH HOLD cursor", "^Seq Scan", _never("->"))
# A sort that can restore marks merges to a tape first; any other says "external merge".
MERGE_JOIN = Spill("a merge join that restores marks in a sort", "Merge Join", ": external sort")
SORT = Spill("a sort", _PASS)
ONE_PASS = Spill("a sort with one merge pass", _PASS, _never(2 * _PASS))
PASSES = Spill("a sort with several merge passes", 2 * _PASS)
INDEX = Spill("a serial index build", "^external sort of worker -1 ended", _never("parallel ext"))
# Participants are numbered from 0, and the leader is one of them.
PARALLEL_INDEX = Spill("a parallel index build", "parallel external sort of worker 1 ended")
HASH_AGGREGATE = Spill("a hash aggregation", "HashAggregate", "Disk Usage: [1-9]")
DECODING = Spill("logical decoding", r"\.spill\b")
APPLY = Spill("an apply worker", r"\.changes\b")
