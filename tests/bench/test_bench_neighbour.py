"""The other user of the disk."""

import time

import pytest

from bench.limits import neighbour
from tooling.errors import UserError
from tooling.process import wait_until


@pytest.fixture(autouse=True)
def small_file(monkeypatch):
    monkeypatch.setattr(neighbour, "FILE_BYTES", 2**20)


def test_it_writes_only_during_its_period(tmp_path):
    file = tmp_path / "neighbour"
    started = time.monotonic()
    with neighbour.busy(tmp_path, (1, 2)):
        wait_until(file.exists, "the neighbour to start")
        assert time.monotonic() - started >= 1
        wait_until(lambda: file.stat().st_size == 2**20, "the file to fill")
        wait_until(lambda: not file.exists(), "the neighbour to stop")
        assert time.monotonic() - started >= 2


def test_it_stops_with_the_run(tmp_path):
    started = time.monotonic()
    with neighbour.busy(tmp_path, (0, 600)):
        wait_until((tmp_path / "neighbour").exists, "the neighbour to start")
    assert time.monotonic() - started < 60
    assert not list(tmp_path.iterdir())


def test_its_failure_fails_the_run(tmp_path):
    doomed = neighbour.busy(tmp_path / "missing", (0, 600))
    with pytest.raises(UserError, match="could not write"), doomed:
        time.sleep(0.5)
