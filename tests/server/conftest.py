"""Tests of the server that do not fit its own suites.  scripts/check runs them by name."""

import os
from pathlib import Path

import pytest

from tooling import interrupt
from tooling.build import Build


@pytest.fixture
def build() -> Build:
    interrupt.install()  # So that SIGTERM too stops servers and removes directories.
    return Build(Path(os.environ["TEST_BUILDDIR"]))


@pytest.fixture
def patched(build: Build) -> Path:
    return build.bindir


@pytest.fixture
def stock() -> Path:
    return Path(os.environ["TEST_STOCK_BINDIR"])
