"""The modelled disk and page cache, the held memory, and the neighbour."""

import os
import subprocess
import time
from functools import partial

import pytest

from bench import limits
from bench.limits import cache, disk, holder, neighbour
from bench.reports.tables import file_system_warning
from bench_command import needs_mounts
from tooling import interrupt
from tooling.cluster import scratch_directory
from tooling.errors import UserError
from tooling.process import wait_until

MIB = 2**20


def test_holder_grows_and_shrinks_to_the_target(monkeypatch):
    held = []
    total = 100 * MIB
    monkeypatch.setattr(holder, "_available", lambda: total - sum(map(len, held)))
    holder.adjust(held, 40 * MIB)
    assert sum(map(len, held)) == 56 * MIB
    total = 70 * MIB
    holder.adjust(held, 40 * MIB)
    assert sum(map(len, held)) == 32 * MIB


@needs_mounts
@pytest.mark.parametrize(
    ("name", "size", "backward", "busy", "latency"),
    [
        ("cloud", 4096, False, 1 / 3000, 0.0007),
        ("cloud", MIB // 4, True, MIB / 4 / 125e6, 0.0007),
        ("hdd", MIB // 4, False, MIB / 4 / 150e6, 0),
        ("hdd", 4096, True, 0.006, 0),
        ("ssd", MIB // 4, True, MIB / 4 / 500e6, 0.0001),
    ],
)
def test_a_read_costs_what_the_model_says(work_dir, name, size, backward, busy, latency):
    data, offsets = os.urandom(100 * size), range(0, 100 * size, size)
    with interrupt.cleanup_stack() as stack:
        device = disk.Disk(stack, scratch_directory(stack, work_dir), disk.MODELS[name], 20 * MIB)
        file = stack.enter_context((device.mount_point / "file").open("w+b", buffering=0))
        file.write(data)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        before, started = device.busy_seconds(), time.monotonic()
        for offset in reversed(offsets) if backward else offsets:
            assert os.pread(file.fileno(), size, offset) == data[offset : offset + size]
        assert time.monotonic() - started > 100 * (busy + latency)
        assert device.busy_seconds() - before == pytest.approx(100 * busy, rel=0.1)
    assert not list(work_dir.iterdir())


@needs_mounts
def test_the_small_cache_evicts_what_came_in_first(work_dir, tmp_path):
    def cached(name):
        with (work_dir / name).open("rb") as file:
            return cache.cached_bytes(file.fileno(), 0, 0) // MIB

    small = cache.SmallCache(work_dir, 8 * MIB, tmp_path)
    for name in "bac":
        with (work_dir / name).open("wb", buffering=0) as file:
            file.write(bytes(4 * MIB))
            os.fsync(file.fileno())
        small.evict()
    assert [cached(name) for name in "bac"] == [0, 4, 4]
    (work_dir / "b").read_bytes()
    small.evict()
    assert [cached(name) for name in "bac"] == [4, 0, 4]

    seen = subprocess.check_output([*small.launcher(), "cat", "/proc/meminfo"], text=True)
    assert "MemAvailable: 8192 kB" in " ".join(seen.split())
    seen = subprocess.check_output([*small.launcher(), "cat", "/proc/vmstat"], text=True)
    assert seen == f"nr_dirty_background_threshold {8 * MIB // os.sysconf('SC_PAGE_SIZE') // 10}\n"


def test_the_neighbour_writes_only_during_its_period(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbour, "FILE_BYTES", MIB)
    file = tmp_path / "neighbour"
    started = time.monotonic()
    with limits.meanwhile([partial(neighbour.write, tmp_path, (1, 2))]):
        wait_until(file.exists, "the neighbour to start")
        assert time.monotonic() - started >= 1
        wait_until(lambda: file.stat().st_size == MIB, "the file to fill")
        wait_until(lambda: not file.exists(), "the neighbour to stop")
        assert time.monotonic() - started >= 2


def test_the_neighbour_stops_with_the_run(tmp_path):
    started = time.monotonic()
    with limits.meanwhile([partial(neighbour.write, tmp_path, (0, 600))]):
        wait_until((tmp_path / "neighbour").exists, "the neighbour to start")
    assert time.monotonic() - started < 60
    assert not list(tmp_path.iterdir())


def test_the_neighbours_failure_fails_the_run(tmp_path):
    doomed = limits.meanwhile([partial(neighbour.write, tmp_path / "missing", (0, 600))])
    with pytest.raises(UserError, match="could not write"), doomed:
        time.sleep(0.5)


@pytest.fixture
def program(tmp_path, monkeypatch):
    def add(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return add


@pytest.mark.parametrize(
    ("mount", "attributes", "recorded", "warns"),
    [
        ("btrfs rw,compress=zstd:3,subvol=/home", "-", "btrfs rw,compress=zstd:3", True),
        ("btrfs rw,compress-force=lzo", "-", "btrfs rw,compress-force=lzo", True),
        ("btrfs rw", "--c-", "btrfs rw,compress (by chattr)", True),
        ("btrfs rw,compress=no", "-", "btrfs rw,compress=no", False),
        ("zfs   rw,xattr", "-", "zfs rw,xattr", True),
        ("nfs4 rw,addr=192.0.2.1", "-", "nfs4 rw", False),
    ],
)
def test_file_system(program, tmp_path, mount, attributes, recorded, warns):
    program("findmnt", f"echo ext4 rw; echo '{mount}'")
    program("lsattr", f"echo {attributes} /cache")
    assert limits.describe_file_system(tmp_path) == recorded
    assert bool(file_system_warning(recorded)) == warns
