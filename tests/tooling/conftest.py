from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from fake_project import Project, make_postgres


@pytest.fixture
def scratch():
    """A directory that other users can enter, unlike tmp_path, with a space in its name."""
    with TemporaryDirectory(dir="/tmp", prefix="tooling test ") as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


@pytest.fixture
def project(scratch):
    return Project(scratch / "project")


@pytest.fixture
def pg18(scratch):
    return make_postgres(scratch / "pg18", "18.6")


@pytest.fixture
def master(scratch):
    return make_postgres(scratch / "master", "20devel")
