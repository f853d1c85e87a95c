"""How scripts/check chooses its parts and reports on them."""

import re
import signal
import subprocess

import pytest

from fake_project import BUFFILE, MODULE, TRAILER, commit, edit, git, write
from tooling import interrupt
from tooling.check import Part, Session, run_parts, select_parts
from tooling.coverage import judge
from tooling.errors import UserError

CHECK = "scripts/check"


def test_full_adds_the_slow_parts():
    default, full = ({part.name for part in select_parts([], flag)} for flag in (False, True))
    assert {"suites", "regress-auto"} < default < full
    assert {
        "sgml",
        "postgres",
        "make",
        "fuzz",
        "each-patch",
        "32-bit",
        "tpcds",
        "mingw",
    } < full - default


def test_full_adds_the_large_tests_to_the_users_own(monkeypatch):
    monkeypatch.setenv("PG_TEST_EXTRA", "ssl")
    assert Session(None, None, full=True).env == {"PG_TEST_EXTRA": "ssl tempfile_large"}


def test_unknown_part_is_refused(project):
    assert 'no part "nonsense"' in project.fail(CHECK, "series", "nonsense")


def test_new_build_has_assertions(project, pg18):
    assert "2 passed, 0 failed" in project.run(CHECK, "--source", pg18, "build", "suites")
    assert '"debug": true' in (project.root / "build-check/settings.json").read_text()


def test_failure_is_counted_and_later_parts_still_run(project, pg18):
    edit(project.work / BUFFILE, "compress", "squeeze")
    assert "1 passed, 1 failed" in project.fail(CHECK, "--source", pg18, "series", "suites")


def test_failed_configuration_fails_the_parts_that_need_it(project, pg18):
    edit(pg18 / BUFFILE, "line 15", "line fifteen")
    output = project.fail(CHECK, "--source", pg18, "build", "suites")
    assert "suites: not run, because the configuration failed" in output
    assert "0 passed, 2 failed" in output


def test_master_makes_no_promise_of_layout(project, master):
    assert "skipped, since the source is not" in project.run(CHECK, "--source", master, "abi")


def test_patch_that_only_changes_a_stock_test_has_it_run(project, pg18):
    script = "src/test/old/t/001_old.pl"
    test = f"test('old/001_old', find_program('grep'), args: ['good', files('{script}')])\n"
    git(project.work, "reset", "--hard", "base")
    for tree in (pg18, project.work):
        write(tree, {script: "stock\n", "meson.build": (tree / "meson.build").read_text() + test})
        commit(tree, "Add a test")
    git(project.work, "tag", "--force", "base")
    write(project.work, {script: "good\n"})
    commit(project.work, f"Extend the test{TRAILER}")
    write(
        project.root,
        {"README.patchset": "The patches:\n\n    Fix\n      0001  Extend the test\n\n"},
    )
    project.run("scripts/series", "export")

    output = project.run(CHECK, "--source", pg18, "suites", "each-patch")
    assert len(re.findall(r"old/001_old +OK", output)) == 2


def test_regression_suite_gets_the_method_and_a_test_of_it(project, pg18):
    runner = """#!/bin/sh
    [ "$PG_TEST_INITDB_EXTRA_OPTS $3" = "-c temp_file_compression=lz4 method_in_force" ] &&
    grep SHOW "${1#--outputdir=}/sql/$3.sql" && grep -x lz4 "${2#--expecteddir=}/expected/$3.out"
    """
    test = "test('regress/regress', find_program('sh'), args: files('runner'))\n"
    write(pg18, {"runner": runner, "meson.build": (pg18 / "meson.build").read_text() + test})
    output = project.fail(CHECK, "--source", pg18, "regress-lz4", "regress-zstd")
    assert re.search(r"regress-lz4 +ok.*\nregress-zstd +FAILED", output)


def test_make_part_runs_each_suite_unprivileged(project, pg18, tmp_path, monkeypatch):
    # The fake needs none of the part's packages, and the user may be unable to install them.
    (tmp_path / "dpkg-query").write_text("#!/bin/sh\necho installed\n")
    (tmp_path / "dpkg-query").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    recipe = 'check:\n\t@test `id -u` != 0 && touch log && echo "ran with $(PG_TEST_EXTRA)"\n'
    write(pg18, {"configure": "#!/bin/sh\necho all headerscheck: > Makefile\n"})
    write(pg18, {MODULE.replace("meson.build", "Makefile"): recipe})
    (pg18 / "configure").chmod(0o755)
    assert "tempfile_large" in project.run(CHECK, "--source", pg18, "--full", "make")


def test_coverage_counts_only_lines_that_the_series_adds(tmp_path, capfd):
    unused = "int unused(void) {\nreturn 1;\n}\n"
    main = (
        "int main(int argc, char **argv) {\nif (argc > 1)\nreturn argv[1][0] - 48;\nreturn 0;\n}\n"
    )
    write(tmp_path, {"old/src/a.c": unused, "new/src/a.c": unused + main, "pg/log": ""})
    old, new, pg = (tmp_path / name for name in ("old", "new", "pg"))
    subprocess.run(["gcc", "--coverage", "../new/src/a.c", "-c", "-o", "a.c.o"], cwd=pg, check=True)
    subprocess.run(["gcc", "--coverage", "a.c.o"], cwd=pg, check=True)

    subprocess.run([pg / "a.out"], check=True)
    with pytest.raises(UserError):
        judge(["src/a.c"], old, new, pg)
    assert "src/a.c (75.0%): Missing lines 6\n" in capfd.readouterr().out
    subprocess.run([pg / "a.out", "0"], check=True)
    judge(["src/a.c"], old, new, pg)
    with pytest.raises(UserError, match="no new line"):
        judge(["src/a.c"], new, new, pg)


def test_an_interruption_ends_the_run_even_if_clean_up_fails(monkeypatch):
    def interrupted(_session):
        monkeypatch.setattr(interrupt, "_pending", signal.SIGTERM)
        raise UserError("chown failed")

    with pytest.raises(interrupt.Interrupted):
        run_parts([Part("first", "", interrupted), Part("second", "", pytest.fail)], None)
