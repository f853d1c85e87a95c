"""A copy of the project's scripts beside a PostgreSQL tree of a few files."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from tooling.layout import PROJECT
from tooling.setting import BUFFILE, GUC_PARAMETERS, GUC_TABLES

SAMPLE = "src/backend/utils/misc/postgresql.conf.sample"
FRAME = "src/backend/frame.c"
MODULE = "src/test/modules/test_fake/meson.build"
TRAILER = "\n\nDiscussion: https://example.org/thread"

_README = """\
The patches:

    Core
      0001  Add the setting
    Rest
      0002  Compress files

The end.
"""
_MESON_BUILD = """\
project('postgresql',
  [],
  version: '{version}',
)
install_data('src/backend/storage/file/buffile.c', install_dir: 'bin')
test('prepare', find_program('true'), suite: 'setup')
test('not_root', find_program('sh'), args: ['-c', 'id -u > testrun/uid'], suite: 'test_fake',
  workdir: meson.build_root())
test('unrelated', find_program('false'), suite: 'other')
"""
_MESON_OPTIONS = "".join(
    [f"option('{name}', type: 'feature')\n" for name in ("lz4", "zstd", "tap_tests")]
    + [f"option('{n}', type: 'boolean', value: false)\n" for n in ("cassert", "injection_points")]
)
_INCLUDES = '#include "a.h"\n#include "z.h"\n' + "".join(f"int v{n};\n" for n in range(9))
_NEXT_ENTRY = (
    "{ name => 'temp_file_limit', type => 'int', context => 'PGC_SUSET', "
    "group => 'RESOURCES_DISK',\n"
)


def enum_entry(name: str) -> str:
    return (
        f'\t{{\n\t\t{{"{name}", PGC_USERSET, RESOURCES_DISK,\n'
        '\t\t\tgettext_noop("Sets a file\'s method."),\n\t\t\tNULL\n\t\t},\n'
        f"\t\t&{name},\n\t\tMETHOD_NONE, {name}_options,\n\t\tNULL, NULL, NULL\n\t}},\n\n"
    )


def io_calls(result: str, data: str) -> str:
    """Two calls whose arguments are aligned, with tabs, after the name of their result."""
    text = ""
    for call, *arguments in (("FileRead", data, f"sizeof({data})"), ("FileWrite", f"{data} + n")):
        head = f"\t{result} = {call}("
        tabs, spaces = divmod(len(head.expandtabs(4)), 4)
        joint = ",\n" + "\t" * tabs + " " * spaces
        text += head + joint.join(["thisfile", *arguments, f"{call}Offset", "event);\n\n"])
    return text


def write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def edit(path: Path, old: str, new: str) -> None:
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def snapshot(root: Path, *names: str) -> dict[str, bytes]:
    paths = (path for name in names for path in (root / name).rglob("*") if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def git(tree: Path, *arguments: str | Path) -> str:
    identity = ["-c", "user.name=Zoë Tester", "-c", "user.email=tester@example.org"]
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.check_output(["git", *identity, *arguments], cwd=tree, env=env, text=True)


def commit(tree: Path, message: str) -> None:
    git(tree, "add", "--all")
    git(tree, "commit", "--quiet", "--allow-empty", "-m", message)


def make_postgres(root: Path, version: str) -> Path:
    """A git checkout that differs between 18 and master in the ways the real ones do."""
    files = {
        "meson.build": _MESON_BUILD.format(version=version),
        "meson_options.txt": _MESON_OPTIONS,
        ".gitignore": "*.o\n",
        BUFFILE: "".join(f"line {n}\n" for n in range(1, 31)),
    }
    if version.startswith("18"):
        files[GUC_TABLES] = _INCLUDES + enum_entry("first") + enum_entry("last") + "};\n"
        files[SAMPLE] = "# Top\n\n# - Disk -\n\n#limit = -1\t# tabs\n\n# End\n"
        files[BUFFILE] += io_calls("file->nbytes", "buffer.data")
    else:
        files[GUC_TABLES] = _INCLUDES
        files[GUC_PARAMETERS] = f"[\n{{ name => 'a',\n}},\n\n{_NEXT_ENTRY}}},\n]\n"
        files[SAMPLE] = "# Other\n\n# - Disk -\n\n#limit = -1    # spaces\n\n# End\n"
        files[BUFFILE] += io_calls("rc", "buffer.data")
    write(root, files)
    git(root, "init", "--quiet")
    commit(root, f"PostgreSQL {version}")
    return root


class Project:
    """The scripts in a directory of their own, with a series of two patches in work/."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.work = root / "work"
        shutil.copytree(PROJECT / "scripts", root / "scripts")
        for name in ("configure", "meson.build"):
            shutil.copy(PROJECT / name, root / name)
        write(root, {"patches/context": f"{SAMPLE} 1\n", "README.patchset": _README})

        make_postgres(self.work, "18.6")
        git(self.work, "tag", "base")
        tables = self.work / GUC_TABLES
        edit(tables, '#include "z.h"', '#include "m.h"\n#include "z.h"')
        edit(tables, enum_entry("last"), enum_entry("temp_file_compression") + enum_entry("last"))
        edit(self.work / SAMPLE, "#limit", "#temp_file_compression = none\n\n#limit")
        write(self.work, {FRAME: "one\n\f\ntwo"})
        commit(self.work, f"Add the setting\n\nSo that it can be chosen, naïvely.{TRAILER}")
        edit(self.work / BUFFILE, "line 15\n", "line 15\ncompress\n")
        edit(self.work / FRAME, "two", "two\nthree\n")
        write(self.work, {MODULE: "tests += {\n  'name': 'test_fake',\n}\n"})
        commit(self.work, f"Compress files{TRAILER}")
        self.run("scripts/series", "export")

    def change_io_calls(self, more: str = "") -> None:
        """Have the setting's patch change the arguments that master indents differently."""
        second = git(self.work, "rev-parse", "HEAD").strip()
        git(self.work, "reset", "--quiet", "--hard", "HEAD^")
        old, new = (io_calls("file->nbytes", data) for data in ("buffer.data", "buffer->data"))
        edit(self.work / BUFFILE, old, more + new)
        edit(self.work / BUFFILE, "line 5\n", "line five\n")
        git(self.work, "commit", "--all", "--amend", "--no-edit")
        git(self.work, "cherry-pick", second)
        write(self.root, {"patches/context": f"{SAMPLE} 1\n{BUFFILE} 1\n"})

    def add_part_for_18(self) -> None:
        """Export a third patch, as the part ABI."""
        edit(self.work / FRAME, "one", "eighteen")
        commit(self.work, "Keep the layout\n\nFor extensions.\n\nBranch: 18")
        part = "    ABI\n      0003  Keep the layout\n"
        edit(self.root / "README.patchset", "\nThe end", f"{part}\nThe end")
        self.run("scripts/series", "export")

    def exported(self) -> dict[str, bytes]:
        return snapshot(self.root, "patches", "src")

    def run(self, *command: str | Path) -> str:
        """Run a command that must succeed; return all that it printed."""
        status, output = self._run(command)
        assert status == 0, output
        return output

    def fail(self, *command: str | Path) -> str:
        """Run a command that must fail cleanly; return all that it printed."""
        status, output = self._run(command)
        assert status != 0 and "Traceback" not in output, output
        return output

    def _run(self, command: tuple[str | Path, ...]) -> tuple[int, str]:
        result = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr
