"""How many of the lines of C that the series adds, tests aside, its suites execute."""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import suites
from tooling.build import Build
from tooling.errors import UserError
from tooling.git import create_repository, git
from tooling.patch import touched
from tooling.process import run
from tooling.source import copy_files
from tooling.unprivileged import lent
from tooling.venv import ensure_venv

_MINIMUM_PERCENT = 95
_TOOLS = ("gcovr>=8.3,<9", "diff-cover>=9.7")
# An error leaves a function by longjmp(), which can make gcov's sums negative, and a line
# in a codec's loop can run more often than gcovr finds credible.
_LENIENT = (
    "--gcov-ignore-parse-errors=negative_hits.warn_once_per_file",
    "--gcov-suspicious-hits-threshold=0",
)


def check(build: Build, env: Mapping[str, str]) -> None:
    pg = build.pg.resolve()
    # Besides the old counts, drop the notes of objects that are no longer built.
    commands = json.loads((pg / "compile_commands.json").read_text())
    notes = {(pg / command["output"]).with_suffix(".gcno") for command in commands}
    for stale in {*pg.rglob("*.gcda"), *pg.rglob("*.gcno")} - notes:
        stale.unlink()
    with lent(pg):
        suites.run_series(build, env)
    files = (name for name in touched(build.series) if name.endswith((".c", ".h")))
    names = [name for name in files if not name.startswith("src/test/")]
    judge(names, build.upstream, build.source.resolve(), pg)


def judge(names: list[str], before: Path, after: Path, objects: Path) -> None:
    """Fail unless enough has run of the lines that these files have gained."""
    tools = ensure_venv("check", _TOOLS)
    wanted = tuple(f"{Path(name).name}.gcno" for name in names)
    notes = [path for path in objects.rglob("*.gcno") if path.name.endswith(wanted)]
    if not notes:
        raise UserError(f"{objects} was not built for coverage")
    with TemporaryDirectory() as scratch:
        tree, report = Path(scratch, "tree"), Path(scratch, "coverage.xml")
        places = (f"--root={after}", f"--gcov-object-directory={objects}", f"--xml={report}")
        run([tools / "gcovr", *_LENIENT, *places, *notes], cwd=after)

        # diff-cover takes the new lines from a repository.
        copy_files(before, names, tree)
        create_repository(tree)
        copy_files(after, names, tree)
        git(tree, "add", "--force", ".")
        demand = ("--compare-branch=HEAD", f"--fail-under={_MINIMUM_PERCENT}")
        verdict = tree / "verdict.json"
        run([tools / "diff-cover", *demand, f"--format=json:{verdict}", report], cwd=tree)
        if not json.loads(verdict.read_text())["total_num_lines"]:
            raise UserError("no new line was measured")
