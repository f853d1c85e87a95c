"""Telling, from a plan's text, which node spilled."""

import pytest

from bench.workloads import evidence

JOIN = """Hash Join  (actual rows=9.00 loops=1)
  Buffers: shared hit=3 written=7, temp read=20 written=21
  ->  Hash  (actual rows=9.00 loops=1)
        Buckets: 4096 (originally 1024)  Batches: 16 (originally 1)  Memory Usage: 9kB
        Buffers: temp written=5
"""
RESCAN = """Materialize  (actual rows=9.00 loops=13)
  Filter: (id > g)
  Storage: Disk  Maximum Storage: 90kB
"""
IN_A_CHILD = RESCAN.replace("  Filter: (id > g)", "  ->  WindowAgg  (actual rows=9.00 loops=1)")
PASS = "starting merge pass of 6 input runs\n"


def test_figures():
    assert (evidence.batches(JOIN), evidence.blocks_written(JOIN)) == (16, 21)
    assert (evidence.batches(RESCAN), evidence.blocks_written(RESCAN)) == (0, 0)


@pytest.mark.parametrize(
    ("spill", "shown", "not_shown"),
    [
        (evidence.hash_join(), JOIN, JOIN.replace("Batches: 16", "Batches: 1")),
        (evidence.hash_join(), JOIN, f"Gather\n{JOIN}"),
        (evidence.hash_join(16), JOIN, JOIN.replace("Batches: 16", "Batches: 160")),
        (evidence.rescanned("Materialize"), RESCAN, RESCAN.replace("=13", "=1")),
        (evidence.rescanned("Materialize"), RESCAN, IN_A_CHILD),
        (evidence.ONE_PASS, PASS, 2 * PASS),
        (evidence.PASSES, 2 * PASS, PASS),
    ],
)
def test_only_the_intended_spill_counts(spill, shown, not_shown):
    assert spill.is_shown_by(shown)
    assert not spill.is_shown_by(not_shown)
