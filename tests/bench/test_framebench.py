"""The frame benchmark's table, and its module on a real server."""

import pytest

from framebench import measure
from framebench.measure import Figures
from tooling import interrupt


def test_table_compares_with_plain_frames():
    def both(plain, series):
        figures = [Figures(*plain), Figures(*series)] * 2
        return dict(zip(("plain lz4", "lz4", "plain zstd", "zstd"), figures))

    text = measure.render({"a": both((0.8, 1e8), (0.2, 2e8)), "b": both((0.5, 1e8), (0.5, 2e8))})
    assert "a 80.0% 100 20.0% 200" in " ".join(text.split())
    assert "lz4, geometric mean against plain: size 50.0% (worst 100.0%), time 50%" in text


@pytest.mark.parametrize("path", ["join", "sort", "store"])
def test_planes_beat_plain_frames_on_integers(bindir, path):
    with interrupt.cleanup_stack() as stack:
        connection = measure.start(stack, bindir).control
        connection.execute("SET work_mem = '1MB'")
        rows = "SELECT i, i % 7 AS j FROM generate_series(1, 100000) i"
        result = measure.measure(connection, f"{path}: integers", rows)
    assert 0 < result["lz4"].ratio < 0.7 * result["plain lz4"].ratio < 0.7
