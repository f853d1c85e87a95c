"""scripts/series submit, and the check of the cover letter, run as a user runs them."""

import re
import shlex
import shutil

import pytest

from fake_project import BUFFILE, FRAME, SAMPLE, commit, edit, git, make_postgres, write
from tooling.layout import PATCHES_MASTER, PROJECT
from tooling.patch import read_patches, split_hunks
from tooling.rebase import dropped
from tooling.setting import GUC_PARAMETERS

SUBMIT = ("scripts/series", "submit")
LETTER = "cover-letter.txt"
BODY = "100% {naïve} %s $HOME \\n\n# kept\n\n  0001  The setting\n0002 Files\n"
FIRST = "0001-Add-the-setting.patch"
SECOND = "0002-Compress-files.patch"


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.root / "gitconfig"))
    write(project.root, {"gitconfig": "[user]\nname = Zoë Tester\nemail = tester@example.org\n"})
    write(project.root, {LETTER: f"Compress %s files\n\n{BODY}"})
    return project


@pytest.fixture
def v1(project):
    return project.root / "mail/v1"


@pytest.fixture
def kept(project):
    return project.root / "mail/v1.rebase"


def state(*roots):
    """Everything under the directories, down to the times of modification."""
    paths = [path for root in roots for path in (root, *root.rglob("*"))]
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


def head(tree):
    return git(tree, "rev-parse", "HEAD").strip()


def change(tree, name, old, new):
    edit(tree / name, old, new)
    commit(tree, "Move on")


def applied(checkout, mail, name="reviewer"):
    """A new clone with the patches of a directory."""
    clone = checkout.parent / name
    git(checkout.parent, "clone", "--quiet", checkout, clone)
    git(clone, "am", *sorted(mail.glob("*.patch")))
    return clone


def resolve(kept, name, text):
    """Put the text in the place of the file's conflict."""
    resolved, count = re.subn(r"(?ms)^<{7} .*^={7}\n.*^>{7} .*?\n", text, (kept / name).read_text())
    assert count == 1
    write(kept, {name: resolved})
    git(kept, "add", name)


def test_mail_holds_the_series_and_the_letter(project, master, v1):
    assert head(master) in project.run(*SUBMIT, master)
    names = sorted(path.name for path in v1.parent.rglob("*"))
    assert names == ["v1", "v1-0000-cover-letter.txt", f"v1-{FIRST}", f"v1-{SECOND}"]
    headers = "From: Zoë Tester <tester@example.org>\nSubject: [PATCH v1 0/2] Compress %s files"
    assert (v1 / names[1]).read_text() == f"{headers}\n\n{BODY}"
    first = (v1 / f"v1-{FIRST}").read_text()
    assert "Subject: [PATCH v1 1/2] Add the setting" in first
    assert f"\nbase-commit: {head(master)}\n" in first
    assert " #limit = -1    # spaces\n" in first  # context that patches/ leaves out
    log = ("log", "-2", "--format=%T %an %ae %ad %B")
    by_hand = applied(master, project.root / "patches", "by hand")
    assert git(applied(master, v1), *log) == git(by_hand, *log)


def test_dirty_linked_work_tree_of_a_shallow_clone_is_untouched(project, master, scratch, v1):
    change(master, BUFFILE, "line 1\n", "line one\n")
    clone, linked = scratch / "shallow clone", scratch / "linked tree"
    git(scratch, "clone", "--quiet", "--depth=1", master.as_uri(), clone)
    git(clone, "worktree", "add", "--quiet", "-b", "topic", linked)
    git(clone, "config", "diff.noprefix", "true")
    write(linked, {BUFFILE: "staged\n"})
    git(linked, "add", BUFFILE)
    write(linked, {SAMPLE: "edited\n", FRAME: "untracked\n"})
    before = state(clone, linked)
    assert "warning" not in project.run(*SUBMIT, linked)
    assert state(clone, linked) == before
    applied(master, v1)


def test_base_version_and_output(project, master):
    base = head(master)
    git(master, "am", *sorted((project.root / "patches").glob("*.patch")))
    project.run(*SUBMIT, master, "--base", "HEAD~2", "-v", "12", "-o", "out dir")
    assert f"base-commit: {base}" in (project.root / f"out dir/v12-{FIRST}").read_text()


def test_private_base_draws_a_warning(project, master):
    git(master, "update-ref", "refs/remotes/origin/master", "HEAD")
    commit(master, "Private")
    assert "on no remote branch" in project.run(*SUBMIT, master)


def test_earlier_output_is_kept(project, master, v1):
    project.run(*SUBMIT, master)
    before = state(v1)
    assert "never overwritten" in project.fail(*SUBMIT, master)
    assert state(v1) == before


def test_part_has_its_own_patches_and_letter(project, master):
    letter = (
        "@@ Core\nSetting\n@@ Rest\nAll\n@@ ..\n\n@CHANGES@\n\nSee\n@FIGURES@\n\n"
        "@PATCHES@\n\n@DIFFSTAT@\n\nAt @BENCHMARK@\nbase-commit: @BASE@\n"
    )
    write(project.root, {LETTER: letter})
    sender = "Other <other@example.org>"
    options = ("--through=core", "--from", sender, "--benchmark-url=https://example.org/b")
    assert "warning" not in project.run(*SUBMIT, master, *options)
    mail = project.root / "mail/core-v1"
    clone = applied(master, mail)
    assert git(clone, "log", "--format=%an <%ae> %s", "@{u}..") == f"{sender} Add the setting\n"
    assert (mail / "v1-0000-cover-letter.txt").read_text() == (
        f"From: {sender}\nSubject: [PATCH v1 0/1] Setting\n\n"
        "  Core\n    0001  Add the setting\n\n"
        f"  code  {git(clone, 'diff', '--shortstat', 'HEAD^')}\n"
        f"At https://example.org/b\nbase-commit: {head(master)}\n"
    )

    header = "workload,connections,run,wall_seconds,disk_cap_bytes_per_second,build,method\n"
    runs = "hashjoin,1,1,10,125000000,stock,none\nhashjoin,1,1,6,125000000,core,lz4\n"
    write(project.root, {"doc/results/parts.csv": header + runs})
    output = project.run(*SUBMIT, master, "--through=Core", "-v2")
    assert "CHANGES HERE" in output and "--benchmark-url HERE" in output
    text = (project.root / "mail/core-v2/v2-0000-cover-letter.txt").read_text()
    assert "Changes since v1:\n*** CHANGES HERE ***" in text
    assert re.search(r"lz4\nTime on a 125 MB/s disk\n +join of md5 text +60\n", text)


def test_patches_for_18_alone_are_not_mailed(project, master, v1):
    project.add_part_for_18()
    project.run(*SUBMIT, master)
    assert sorted(path.name for path in v1.glob("*.patch")) == [f"v1-{FIRST}", f"v1-{SECOND}"]
    assert "never mailed" in project.fail(*SUBMIT, master, "--through", "ABI")


def test_unknown_sender_draws_a_warning(project, master):
    write(project.root, {"gitconfig": ""})
    assert "give --from" in project.run(*SUBMIT, master)


def test_benchmark_is_at_the_origin_less_its_password(project, master, v1):
    git(project.root, "init", "--quiet")
    git(project.root, "remote", "add", "origin", "https://me:secret@example.org/series.git")
    edit(project.root / LETTER, "# kept", "At @BENCHMARK@")
    project.run(*SUBMIT, master)
    assert "At https://example.org/series.git\n" in (v1 / "v1-0000-cover-letter.txt").read_text()


def test_two_conflicts_are_resolved_in_turn_and_only_once(project, master, pg18, v1, kept):
    change(master, SAMPLE, "- Disk -", "- Storage -")
    change(master, BUFFILE, "line 16", "line sixteen")
    before = state(master)
    output = project.fail(*SUBMIT, master, "--source", pg18)
    assert FIRST in output and SAMPLE in output and not v1.exists()
    go_on = shlex.split(next(line for line in output.splitlines() if "--continue" in line))
    assert "left from a conflict" in project.fail(*SUBMIT, master)
    assert "is not resolved" in project.fail(*go_on)
    git(kept, "add", SAMPLE)
    assert "have conflict markers" in project.fail(*go_on)

    resolve(kept, SAMPLE, "# - Storage -\n\n#temp_file_compression = none\n")
    write(kept, {f"{SAMPLE}~": "backup\n"})
    assert f"{SAMPLE}~" in project.fail(*go_on)
    (kept / f"{SAMPLE}~").unlink()
    output = project.fail(*go_on)
    assert SECOND in output and BUFFILE in output

    resolve(kept, BUFFILE, "compress\nline sixteen\n")
    commit(kept, "Committing is not needed, but does no harm")
    project.run(*go_on)
    assert not kept.exists() and state(master) == before
    clone = applied(master, v1)
    assert git(clone, "log", "-2", "--format=%s") == "Compress files\nAdd the setting\n"
    assert "line 15\ncompress\nline sixteen\nline 17" in (clone / BUFFILE).read_text()
    assert (clone / FRAME).read_text().endswith("three\n")

    change(master, BUFFILE, "line 1\n", "line one\n")
    output = project.run(*SUBMIT, master, "-v2", "--source", pg18)
    assert output.count("resolved as in an earlier run") == 2
    later = applied(master, v1.with_name("v2"), "later")
    assert git(later, "diff", "--stat", "HEAD~2") == git(clone, "diff", "--stat", "HEAD~2")


def test_conflict_in_the_file_that_18_lacks(project, master, pg18, v1, kept):
    change(master, GUC_PARAMETERS, "type => 'int'", "type => 'int64'")
    assert GUC_PARAMETERS in project.fail(*SUBMIT, master, "--source", pg18)
    text = (kept / GUC_PARAMETERS).read_text()
    entry = re.search(r"(?s)\{ name => 'temp_file_compression'.*?\},\n", text)[0]
    assert "=======" in text
    write(kept, {GUC_PARAMETERS: (master / GUC_PARAMETERS).read_text()})
    edit(kept / GUC_PARAMETERS, "{ name => 'temp", f"{entry}\n{{ name => 'temp")
    git(kept, "add", GUC_PARAMETERS)
    project.run(*SUBMIT, "--continue", kept)
    assert entry in (applied(master, v1) / GUC_PARAMETERS).read_text()


def test_change_nearby_is_merged(project, master, pg18, v1):
    change(master, BUFFILE, "line 18", "line eighteen")
    assert f"merged three ways: {BUFFILE}" in project.run(*SUBMIT, master, "--source", pg18)
    assert (
        "compress\nline 16\nline 17\nline eighteen" in (applied(master, v1) / BUFFILE).read_text()
    )


def test_dropped_change_is_refused(project, master, pg18, v1, kept):
    change(master, BUFFILE, "line 16", "line sixteen")
    project.fail(*SUBMIT, master, "--source", pg18)
    resolve(kept, BUFFILE, "line sixteen\n")
    assert f"{BUFFILE}: +compress" in project.fail(*SUBMIT, "--continue", kept)
    project.run(*SUBMIT, "--continue", kept, "--allow-dropped")
    assert "compress" not in (applied(master, v1) / BUFFILE).read_text()
    assert "has lost these changes" in project.fail(*SUBMIT, master, "-v2", "--source", pg18)


@pytest.mark.parametrize("patch", read_patches(PROJECT / PATCHES_MASTER), ids=lambda p: p.name[:4])
def test_any_dropped_hunk_of_the_real_series_is_noticed(patch):
    """Many of them have lines that other hunks of the same patch have too."""
    assert not list(dropped(patch, patch.diffs))
    for name, diff in patch.diffs.items():
        for hunk in split_hunks(diff)[1:]:
            if re.search(r"(?m)^[-+].*\w", hunk):
                lost = list(dropped(patch, {**patch.diffs, name: diff.replace(hunk, "")}))
                assert lost and all(each.startswith(name) for each in lost), hunk


def test_adapted_change_is_not_taken_for_dropped(project, master, pg18, kept):
    change(master, BUFFILE, "line 16", "line sixteen")
    project.fail(*SUBMIT, master, "--source", pg18)
    resolve(kept, BUFFILE, "line sixteen\n\tcompress(x)\n")
    project.run(*SUBMIT, "--continue", kept)


def test_file_that_master_moved(project, master, pg18, v1):
    git(master, "mv", BUFFILE, "src/moved.c")
    commit(master, "Move")
    project.run(*SUBMIT, master, "--source", pg18)
    assert "line 15\ncompress\n" in (applied(master, v1) / "src/moved.c").read_text()


def test_short_context_is_not_placed_by_guessing(project, master, pg18):
    change(master, SAMPLE, "# Other\n", "# Other\n\n# - Disk -\n\n#other\n")
    assert "more than one place" in project.fail(*SUBMIT, master, "--source", pg18)


def test_range_diff_is_that_of_the_real_commits(project, master, v1):
    project.run(*SUBMIT, master)
    old = applied(master, v1, "old")
    edit(project.root / "patches" / SECOND, "+compress", "+squeeze")
    project.run(*SUBMIT, master, "-v2", "--previous", v1)
    new = applied(master, v1.with_name("v2"), "new")
    git(new, "fetch", "--quiet", old, "HEAD")
    real = git(new, "range-diff", "FETCH_HEAD~2..FETCH_HEAD", "HEAD~2..HEAD").splitlines()
    ours = (v1.with_name("v2") / "v2-range-diff.txt").read_text().splitlines()
    assert ours[0] == "Range-diff against v1:"
    assert " = 1: " in ours[1] and " ! 2: " in ours[2]
    assert ours[3:] == real[2:] and "    ++squeeze" in ours


def test_previous_needs_neither_its_base_nor_to_apply(project, master, scratch):
    older = make_postgres(scratch / "older", "19devel")
    change(older, SAMPLE, "# spaces", "# older")
    options = ("--cover-letter", "--base=HEAD~2", "-o", scratch / "sent", "HEAD~2")
    git(applied(older, project.root / "patches"), "format-patch", *options)
    for path in (scratch / "sent").iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    project.run(*SUBMIT, master, "-v2", "--previous", scratch / "sent")
    text = (project.root / "mail/v2/v2-range-diff.txt").read_text()
    assert " ! 1: " in text and "# older" in text and " = 2: " in text


def test_bad_input_is_named_and_nothing_is_written(project, master, pg18, scratch):
    other = scratch / "other"
    write(other, {"README": "x\n"})
    git(other, "init", "--quiet")
    commit(other, "Other")
    whole = applied(master, project.root / "patches")
    for arguments, complaint in [
        ([scratch / "missing"], "not a directory"),
        ([scratch], "not the top of a usable git checkout"),
        ([master / "src"], "not the top of a usable git checkout"),
        ([other], "not a source tree of PostgreSQL"),
        ([pg18], "is PostgreSQL 18.6"),
        ([whole], "already applied"),
        ([whole, "--base", "HEAD~1"], "already applied"),
        ([master, "--base", "nowhere"], 'no commit "nowhere"'),
        ([master, "-v", "0"], "not a whole number"),
        ([master, "-v", "1.5"], "not a whole number"),
        ([master, "-o", master / "mail"], "inside the checkout"),
        ([master, "-o", other / "README/mail"], "README is not a directory"),
        ([master, "--through", "Tapes"], 'no part "Tapes"; the parts are Core, Rest'),
        ([master, "--from", "nobody"], "not of the form"),
        ([master, "--benchmark-url", "here"], "not a URL"),
        ([master, "--source", "missing"], "does not exist"),
        ([master, "--allow-dropped"], "needs --continue"),
        ([master, "--continue"], "not left by a conflict"),
        ([master, "--continue", "-v2"], "omit --version"),
    ]:
        assert complaint in project.fail(*SUBMIT, *arguments)
    (project.root / LETTER).unlink()
    assert f"{LETTER}: No such file" in project.fail(*SUBMIT, master)
    assert not (project.root / "mail").exists() and not (master / "mail").exists()


def test_unusable_previous(project, master, scratch, v1):
    project.run(*SUBMIT, master)
    assert "give --version 2" in project.fail(*SUBMIT, master, "-o", "out", "--previous", v1)
    first, second = ((v1 / f"v1-{name}").read_text() for name in (FIRST, SECOND))
    previous = scratch / "previous"
    for files, complaint in [
        ({}, "not a directory"),
        ({"notes.txt": ""}, "holds no patches"),
        ({"fix.patch": first}, "not named like"),
        ({"v1-0001-a.patch": "text\n"}, "holds no diff"),
        ({"v1-0001-a.patch": first}, "patches 1 to 2"),
        ({"v1-0001-a.patch": first, "v2-0002-b.patch": second}, "more than one version"),
        ({"v1-0001-a.patch": first, "v1-0002-b.patch": second.removesuffix("+}\n")}, "damaged"),
        ({"v1-0001-a.patch": first.replace("From: ", "X: ")}, "lacks a From"),
    ]:
        shutil.rmtree(previous, ignore_errors=True)
        write(previous, files)
        output = project.fail(*SUBMIT, master, "-v3", "--previous", previous)
        assert "--previous: " in output and complaint in output
    assert list(v1.parent.iterdir()) == [v1]


def test_check_holds_the_letter_to_its_limits(project):
    line = "é" * 76 + "\n"
    longest = "@@ Core\n@@ ..\nSubject\n\n0001\n   0002\n" + line * 61 + "@@ Rest\n" + line * 65
    write(project.root, {LETTER: longest})
    project.run("scripts/series", "check")
    for text, complaint in [
        (longest + "\n", "131 lines"),
        (longest.replace("@@ Rest", "\n@@ Rest"), "through Core:\n  it has 66 lines"),
        (longest.replace("@@ Rest", "@@ Core..Tapes"), 'names "Core..Tapes"'),
        (longest.replace("0001", "0001 @WHAT@"), "no field @WHAT@"),
        (longest.replace("é", "éé", 1), "line 5 has 77 columns"),
        (longest.replace("   0002", "See 0002"), "no line begins with 0002"),
        (longest.replace("0001", "00010"), "no line begins with 0001"),
        (longest.replace("\n\n", "\n"), "then a blank line"),
    ]:
        write(project.root, {LETTER: text})
        assert complaint in project.fail("scripts/series", "check")
