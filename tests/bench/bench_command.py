"""Run ./run-hashjoins.sh as a user does."""

import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "run-hashjoins.sh"


def start(*arguments, **popen_args):
    return subprocess.Popen(
        [SCRIPT, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **popen_args,
    )


def run(*arguments, status=0, **popen_args):
    """Return standard output and standard error."""
    process = start(*arguments, **popen_args)
    stdout, stderr = process.communicate()
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr
    return stdout, stderr
