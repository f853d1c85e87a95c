"""./configure and the meson wrapper, on a PostgreSQL tree of a few files."""

import json
import os
import runpy
import shutil
import tarfile

import pytest

from fake_project import BUFFILE, FRAME, SAMPLE, commit, edit, git, snapshot, write
from tooling import build, layout, suites
from tooling.setting import GUC_PARAMETERS, GUC_TABLES

CONFIGURE = "./configure"
COMPILE = ("meson", "compile", "-C", "build")


def meson_options(project):
    path = project.root / "build/pg/meson-info/intro-buildoptions.json"
    return {option["name"]: option["value"] for option in json.loads(path.read_text())}


def change_series(project):
    edit(project.work / BUFFILE, "compress", "squeeze")
    (project.work / FRAME).unlink()
    commit(project.work, "Squeeze")
    project.run("scripts/series", "export")


@pytest.mark.parametrize("kind", ["checkout", "directory", "tarball", "url"])
def test_each_kind_of_source_is_patched_and_left_alone(project, pg18, scratch, kind):
    source = pg18
    if kind == "directory":
        shutil.rmtree(pg18 / ".git")
    elif kind == "tarball":
        source = scratch / "postgresql.tar.bz2"
        with tarfile.open(source, "w:bz2") as tarball:
            tarball.add(pg18, "postgresql-18.6")
    elif kind == "url":
        source = pg18.as_uri()
    before = snapshot(pg18, ".")
    project.run(CONFIGURE, "--source", source)
    assert "temp_file_compression" in (project.root / "build/source" / GUC_TABLES).read_text()
    assert snapshot(pg18, ".") == before


def test_checkout_brings_its_edits_but_not_its_objects(project, pg18):
    write(pg18, {"src/mine.c": "", "src/mine.o": ""})
    project.run(CONFIGURE, "--source", pg18)
    assert [path.name for path in project.root.glob("build/source/src/mine.*")] == ["mine.c"]


def test_master_gets_its_own_form(project, master):
    project.run(CONFIGURE, "--source", master)
    assert "temp_file_compression" in (project.root / "build/source" / GUC_PARAMETERS).read_text()


def test_release_tarball_of_the_project_works(project, pg18, scratch):
    shutil.rmtree(project.work)
    git(project.root, "init", "--quiet")
    commit(project.root, "Release")
    git(project.root, "archive", "--prefix=release/", "-o", scratch / "release.tar", "HEAD")
    project.run("tar", "-xf", scratch / "release.tar", "-C", scratch)
    project.run(scratch / "release/scripts/series", "check")
    project.run(scratch / "release/configure", "--source", pg18)
    assert (scratch / "release/build/source" / FRAME).exists()


def test_compile_installs_and_follows_the_patches(project, pg18):
    project.run(CONFIGURE, "--source", pg18)
    project.run(*COMPILE)
    installed = project.root / "build/install/bin/buffile.c"
    assert "compress" in installed.read_text()

    source = project.root / "build/source"
    untouched = [source / SAMPLE, source / "meson.build"]
    times = [path.stat().st_mtime_ns for path in untouched]
    change_series(project)
    project.run(*COMPILE)
    assert "squeeze" in installed.read_text()
    assert not (source / FRAME).exists()
    assert [path.stat().st_mtime_ns for path in untouched] == times


@pytest.mark.parametrize(
    ("patches", "applied"), [("none", 0), ("0", 0), ("0001", 1), ("2", 2), ("core", 1)]
)
def test_part_of_the_series(project, pg18, patches, applied):
    project.run(CONFIGURE, "--source", pg18, "--patches", patches)
    project.run(*COMPILE)
    assert (project.root / "build/source" / FRAME).exists() == (applied > 0)
    assert ("compress" in (project.root / "build/install/bin/buffile.c").read_text()) == (
        applied > 1
    )


@pytest.mark.parametrize("part", ["Rest", "ABI", "all"])
def test_only_18_gets_the_patches_for_18(project, pg18, master, part):
    project.add_part_for_18()
    for tree in (pg18, master):
        project.run(CONFIGURE, "--source", tree, "--patches", part)
        text = (project.root / "build/source" / FRAME).read_text()
        assert "three" in text and ("eighteen" in text) == (tree == pg18 and part != "Rest")


def test_more_patches_than_there_are(project, pg18):
    assert "holds only 2 patches" in project.fail(CONFIGURE, "--source", pg18, "--patches=3")


def test_the_benchmarks_build_needs_no_test_modules(project, pg18, monkeypatch):
    installed = []
    monkeypatch.setattr(build, "PROJECT", project.root)
    monkeypatch.setattr(build, "DEFAULT_BUILDDIR", project.root / "build")
    monkeypatch.setattr(build, "ensure_packages", installed.extend)
    monkeypatch.setattr(build.source, "default_tarball", lambda: pg18)
    write(project.root, {"broken/IPC/Run.pm": "die"})
    monkeypatch.setenv("PERL5LIB", str(project.root / "broken"))
    assert (build.ensure_built() / "buffile.c").exists()
    assert meson_options(project)["tap_tests"] == "disabled"
    assert "gcc" in installed and "libipc-run-perl" not in installed


def test_cache_moves_out_of_a_read_only_checkout(monkeypatch, scratch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(scratch))
    assert runpy.run_path(layout.__file__)["CACHE"].parent == scratch


def test_prefix(project, pg18, scratch):
    project.run(CONFIGURE, "--source", pg18, "--prefix", scratch / "opt")
    project.run(*COMPILE)
    assert (scratch / "opt/bin/buffile.c").exists()


def test_edits_to_the_patched_copy_are_saved(project, pg18):
    project.run(CONFIGURE, "--source", pg18)
    write(project.root / "build/source", {BUFFILE: "precious\n"})
    project.run(CONFIGURE, "--source", pg18)
    (saved,) = project.root.glob(f"build/edited-*/{BUFFILE}")
    assert saved.read_text() == "precious\n"


def test_options_are_those_of_the_last_good_run(project, pg18):
    project.run(CONFIGURE, "--source", pg18, "--debug", "-Dlz4=disabled")
    assert "nonsense" in project.fail(CONFIGURE, "--source", pg18, "-Dnonsense=1")
    assert {"cassert": True, "lz4": "disabled"}.items() <= meson_options(project).items()
    project.run(CONFIGURE, "--source", pg18)
    assert {"cassert": False, "lz4": "enabled"}.items() <= meson_options(project).items()


def test_failing_patch_is_named_with_its_file(project, pg18):
    edit(pg18 / BUFFILE, "line 15", "line fifteen")
    output = project.fail(CONFIGURE, "--source", pg18)
    assert "0002-Compress-files.patch does not apply to PostgreSQL 18.6" in output
    assert BUFFILE in output


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--frobnicate"], "unrecognized arguments"),
        (["--patches", "-1"], "the number of a patch"),
        (["-Dlz4"], "not of the form OPTION=VALUE"),
        (["-Dprefix=/opt"], "use --prefix"),
        (["--prefix", "configure"], "is not a directory"),
        (["--source", "nowhere"], "does not exist"),
        (["--source", "patches"], "not a source tree"),
        (["--source", "configure"], "not a tarball"),
        (["--source", "file:///postgresql.tar.gz"], "not a git URL"),
        (["--builddir", "work/build"], "inside the source"),
        (["--builddir", "patches"], "was not made by ./configure"),
    ],
)
def test_bad_options_are_refused_before_any_work(project, arguments, complaint):
    before = snapshot(project.root, "patches", "work")
    assert complaint in project.fail(CONFIGURE, "--source", "work", *arguments)
    assert not (project.root / "build").exists()
    assert snapshot(project.root, "patches", "work") == before


def test_old_postgres_is_refused(project, pg18):
    edit(pg18 / "meson.build", "18.6", "17.4")
    assert "needs 18 or later" in project.fail(CONFIGURE, "--source", pg18)


def test_meson_setup_points_to_configure(project):
    assert "run ./configure" in project.fail("meson", "setup", "build")


def test_meson_test_runs_the_series_suites_unprivileged(project, pg18):
    project.run(CONFIGURE, "--source", pg18)
    project.run("meson", "test", "-C", "build", "series", "suites")
    assert int((project.root / "build/pg/testrun/uid").read_text()) != 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the tests as another user")
def test_suites_run_from_a_closed_directory(project, pg18, scratch, monkeypatch):
    monkeypatch.setattr(build, "PROJECT", project.root)
    monkeypatch.setattr(build, "ANNEXES", scratch / "annexes")
    project.root.chmod(0o700)
    closed = build.Build(project.root / "build")
    closed.configure(build.Settings(source=str(pg18)))
    shutil.rmtree(scratch / "annexes")  # As a cache may be at any time.
    closed.compile()
    suites.run_series(closed, {})
    assert int((closed.pg / "testrun/uid").read_text()) != 0
    assert (closed.pg / "testrun").stat().st_uid == 0
