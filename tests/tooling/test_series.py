"""scripts/series, run as a user runs it."""

import os
import shutil

import pytest

from fake_project import (
    BUFFILE,
    FRAME,
    MODULE,
    SAMPLE,
    TRAILER,
    commit,
    edit,
    git,
    io_calls,
    snapshot,
    write,
)
from tooling.setting import GUC_PARAMETERS, GUC_TABLES

SERIES = "scripts/series"
SETTING_PATCH = "0001-Add-the-setting.patch"
SECOND_PATCH = "0002-Compress-files.patch"


def git_am(tree, directory):
    git(tree, "am", *sorted(directory.glob("*.patch")))


def test_only_the_setting_has_two_forms(project):
    assert not (project.root / "patches/18" / SETTING_PATCH).is_symlink()
    assert os.readlink(project.root / "patches/18" / SECOND_PATCH) == f"../{SECOND_PATCH}"


def test_added_files_are_mirrored_in_their_final_state(project):
    assert snapshot(project.root, "src") == {
        name: (project.work / name).read_bytes() for name in (FRAME, MODULE)
    }


def test_git_am_on_18_reproduces_the_commits(project, pg18):
    git_am(pg18, project.root / "patches/18")
    log = ("log", "-2", "--format=%T %an %ae %ad %B")
    assert git(pg18, *log) == git(project.work, *log)


def test_git_am_on_master_declares_the_setting_there(project, master):
    git_am(master, project.root / "patches")
    assert (
        "},\n\n"
        "{ name => 'temp_file_compression', type => 'enum', context => 'PGC_USERSET', "
        "group => 'RESOURCES_DISK',\n"
        "  short_desc => 'Sets a file\\'s method.',\n"
        "  variable => 'temp_file_compression',\n"
        "  boot_val => 'METHOD_NONE',\n"
        "  options => 'temp_file_compression_options',\n"
        "},\n\n"
        "{ name => 'temp_file_limit'"
    ) in (master / GUC_PARAMETERS).read_text()
    assert '#include "m.h"' in (master / GUC_TABLES).read_text()
    assert "# - Disk -\n\n#temp_file_compression = none\n\n#limit" in (master / SAMPLE).read_text()
    totals = git(master, "diff", "--shortstat", "HEAD~2", "HEAD~1")
    assert totals in (project.root / "patches" / SETTING_PATCH).read_text()


def test_change_beside_the_setting_is_not_dropped_from_master(project):
    git(project.work, "reset", "--hard", "HEAD~1")
    edit(project.work / GUC_TABLES, '\t{\n\t\t{"last"', '\t/* new */\n\t{\n\t\t{"last"')
    git(project.work, "commit", "--all", "--amend", "--no-edit")
    assert "holds other changes" in project.fail(SERIES, "export")


def test_arguments_of_the_io_calls_are_indented_for_master(project, master):
    project.change_io_calls()
    project.run(SERIES, "export")
    git_am(master, project.root / "patches")
    text = (master / BUFFILE).read_text()
    assert text.endswith(io_calls("rc", "buffer->data")) and "line five" in text


def test_change_beside_an_io_call_is_not_dropped_from_master(project):
    project.change_io_calls(more="\tprepare();\n")
    assert "holds more than the arguments" in project.fail(SERIES, "export")


def test_patch_for_18_alone(project, pg18):
    project.add_part_for_18()
    (patch,) = project.root.glob("patches/**/0003*")
    assert patch.parent.name == "18" and not patch.is_symlink()
    assert "eighteen" in (project.root / FRAME).read_text()
    before = project.exported()
    shutil.rmtree(project.work)
    project.run(SERIES, "apply", "--source", pg18)
    project.run(SERIES, "export")
    assert project.exported() == before
    assert "consistent: 3 patches" in project.run(SERIES, "check")


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        (f"More{TRAILER}", "must come last"),
        ("More\n\nBranch: 17", "must say 18"),
        (f"More\n\nBranch: 18{TRAILER}", "in the last paragraph"),
    ],
)
def test_misplaced_patch_or_trailer_is_refused(project, message, complaint):
    project.add_part_for_18()
    write(project.work, {FRAME: "more\n"})
    commit(project.work, message)
    assert complaint in project.fail(SERIES, "export")


def test_apply_then_export_changes_nothing(project, pg18):
    before = project.exported()
    shutil.rmtree(project.work)
    project.run(SERIES, "apply", "--source", pg18)
    project.run(SERIES, "export")
    assert project.exported() == before


def test_export_ignores_git_configuration(project):
    before = project.exported()
    for setting in (
        "diff.noprefix=true",
        "diff.context=7",
        "diff.suppressBlankEmpty=true",
        "format.subjectPrefix=RFC",
        "format.encodeEmailHeaders=false",
        "i18n.logOutputEncoding=latin1",
        "core.abbrev=20",
        "color.ui=always",
        "log.date=relative",
    ):
        git(project.work, "config", *setting.split("="))
    project.run(SERIES, "export")
    assert project.exported() == before


def test_export_lists_the_patches_under_their_parts(project):
    write(project.work, {FRAME: "more\n"})
    commit(project.work, f"Do more{TRAILER}")
    project.run(SERIES, "export")
    readme = project.root / "README.patchset"
    assert "Compress files\n      0003  Do more\n\nThe end" in readme.read_text()
    edit(readme, "Do more", "Do less")
    assert "README.patchset differs" in project.fail(SERIES, "check")
    edit(readme, "Compress files", "Squeeze files")
    assert 'part Rest begin with "Squeeze files"' in project.fail(SERIES, "export")


def test_check_wants_a_link_to_the_discussion(project):
    git(project.work, "commit", "--amend", "--message=Compress files")
    project.run(SERIES, "export")
    assert f'"Discussion:", or "Backpatch-through:":\n  {SECOND_PATCH}' in project.fail(
        SERIES, "check"
    )
    git(project.work, "commit", "--amend", "--message=Compress files\n\nBackpatch-through: 18")
    project.run(SERIES, "export")
    assert "consistent" in project.run(SERIES, "check")


def test_export_removes_what_left_the_series(project):
    edit(project.root / "README.patchset", "    Rest\n      0002  Compress files\n", "")
    git(project.work, "reset", "--hard", "HEAD~1")
    project.run(SERIES, "export")
    assert not list(project.root.glob("patches/**/0002*"))
    assert not (project.root / "src/test").exists()


@pytest.mark.parametrize("name", [FRAME, "src/notes.txt"])
def test_export_keeps_edits_made_in_the_project(project, name):
    write(project.root, {name: "precious\n"})
    assert name in project.fail(SERIES, "export")
    assert (project.root / name).read_text() == "precious\n"


@pytest.mark.parametrize(
    ("files", "message", "complaint"),
    [
        ({}, "Nothing", "changes nothing"),
        ({"README.new": "x\n"}, "Outside", "outside src"),
        ({"src/blob": "\0"}, "Binary", "is binary"),
        ({"src/x": "x\n"}, "Rule\n\nAbove\n---\nBelow", "would cut the commit message"),
    ],
)
def test_export_refuses_a_commit_that_would_not_survive(project, files, message, complaint):
    before = project.exported()
    write(project.work, files)
    commit(project.work, message)
    assert complaint in project.fail(SERIES, "export")
    assert project.exported() == before


def test_export_refuses_half_a_rebase(project):
    git(project.work, "-c", "sequence.editor=sed -i.old 1s/pick/edit/", "rebase", "-i", "base")
    assert "middle of a rebase" in project.fail(SERIES, "export")


def test_less_context(project):
    write(project.root, {"patches/context": f"{BUFFILE} 1  # why\n"})
    project.run(SERIES, "export")
    hunk = "@@ -15,2 +15,3 @@ line 14\n line 15\n+compress\n line 16\ndiff"
    assert hunk in (project.root / "patches" / SECOND_PATCH).read_text()


def insert_among_repeats(project, repeats):
    """Add a line in the middle of the first of two runs of equal lines."""
    run = "same\n" * repeats
    write(project.work, {"src/x": f"a\n{run}{run}b\n{run}{run}c\n"})
    commit(project.work, "Add x")
    edit(project.work / "src/x", f"a\n{run}", f"a\n{run}new\n")
    commit(project.work, "Insert")
    write(project.root, {"patches/context": "src/x 1\n"})


def test_ambiguous_context_is_widened(project):
    insert_among_repeats(project, 1)
    project.run(SERIES, "export")
    patch = (project.root / "patches/0004-Insert.patch").read_text()
    assert "@@\n a\n same\n+new\n same\n b\n" in patch


def test_context_that_stays_ambiguous_is_refused(project):
    insert_among_repeats(project, 3)
    assert "is not unique" in project.fail(SERIES, "export")


@pytest.mark.parametrize("entry", ["a.c", "a.c 0", "a.c 1 0", "a.c 1 2", "a.c 1\na.c 2"])
def test_bad_context_entry_is_refused(project, entry):
    write(project.root, {"patches/context": entry})
    assert "patches/context:" in project.fail(SERIES, "export")


def test_check_needs_no_work_tree(project):
    shutil.rmtree(project.work)
    assert "consistent: 2 patches" in project.run(SERIES, "check")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [(FRAME, "three", "four"), (f"patches/{SETTING_PATCH}", "METHOD_NONE", "METHOD_LZ4")],
)
def test_check_finds_an_edited_file(project, name, old, new):
    shutil.rmtree(project.work)
    edit(project.root / name, old, new)
    assert f"{name} differs" in project.fail(SERIES, "check")


def test_check_finds_a_missing_link(project):
    shutil.rmtree(project.work)
    edit(project.root / "README.patchset", "    Rest\n      0002  Compress files\n", "")
    (project.root / "patches/18" / SECOND_PATCH).unlink()
    assert f"{SECOND_PATCH} is not part of the series" in project.fail(SERIES, "check")


def test_unexported_work_fails_check_and_survives_apply(project):
    edit(project.work / BUFFILE, "compress", "squeeze")
    assert f"{BUFFILE} is not committed" in project.fail(SERIES, "check")
    assert "uncommitted changes" in project.fail(SERIES, "apply")
    commit(project.work, "Squeeze")
    assert "0003-Squeeze.patch is missing" in project.fail(SERIES, "check")
    assert "not exported" in project.fail(SERIES, "apply")
    assert "squeeze" in (project.work / BUFFILE).read_text()


def test_apply_updates_an_exported_tree(project):
    edit(project.root / "patches" / SECOND_PATCH, "+compress", "+squeeze")
    project.run(SERIES, "apply")
    assert "squeeze" in (project.work / BUFFILE).read_text()


def test_failed_apply_leaves_the_tree_as_it_was(project):
    head = git(project.work, "rev-parse", "HEAD")
    edit(project.root / "patches" / SECOND_PATCH, " line 15", " line fifteen")
    output = project.fail(SERIES, "apply")
    assert SECOND_PATCH in output and BUFFILE in output
    assert git(project.work, "rev-parse", "HEAD") == head


def test_apply_refuses_master(project, master):
    assert "maintained on 18" in project.fail(SERIES, "apply", "--tree", "new", "--source", master)
    assert not (project.root / "new").exists()


def test_commits_may_be_dated_before_the_base(project, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z")
    for number in range(10):
        write(project.work, {FRAME: f"version {number}\n"})
        commit(project.work, f"Change {number}")
    assert "Exported 12 patches" in project.run(SERIES, "export")
