"""scripts/series submit, and the check of the cover letter, run as a user runs them."""

import shlex
import shutil

import pytest

from fake_project import BUFFILE, FRAME, SAMPLE, commit, edit, git, make_postgres, write

SUBMIT = ("scripts/series", "submit")
LETTER = "cover-letter.txt"
BODY = "100% {naïve} %s $HOME \\n\n# kept\n\n  0001  The setting\n0002 Files\n"
FIRST = "0001-Add-the-setting.patch"
SECOND = "0002-Compress-files.patch"


@pytest.fixture
def project(project):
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


def resolve(kept, name, old, new):
    edit(kept / name, old, new)
    (kept / f"{name}.rej").unlink()


def test_mail_holds_the_series_and_the_letter(project, master, v1):
    assert head(master) in project.run(*SUBMIT, master)
    names = sorted(path.name for path in v1.parent.rglob("*"))
    assert names == ["v1", "v1-0000-cover-letter.txt", f"v1-{FIRST}", f"v1-{SECOND}"]
    assert (v1 / names[1]).read_text() == f"Subject: [PATCH v1 0/2] Compress %s files\n\n{BODY}"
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


def test_two_conflicts_are_resolved_in_turn(project, master, v1, kept):
    change(master, SAMPLE, "- Disk -", "- Storage -")
    change(master, BUFFILE, "line 16", "line sixteen")
    before = state(master)
    output = project.fail(*SUBMIT, master)
    assert FIRST in output and SAMPLE in output and not v1.exists()
    go_on = shlex.split(next(line for line in output.splitlines() if "--continue" in line))
    assert "left from a conflict" in project.fail(*SUBMIT, master)
    assert f"{SAMPLE}.rej" in project.fail(*go_on)

    resolve(kept, SAMPLE, "#limit", "#temp_file_compression = none\n#limit")
    write(kept, {f"{SAMPLE}~": "backup\n"})
    assert f"{SAMPLE}~" in project.fail(*go_on)
    (kept / f"{SAMPLE}~").unlink()
    output = project.fail(*go_on)
    assert SECOND in output and BUFFILE in output

    resolve(kept, BUFFILE, "line 15\n", "line 15\ncompress\n")
    commit(kept, "Committing is not needed, but does no harm")
    project.run(*go_on)
    assert not kept.exists() and state(master) == before
    clone = applied(master, v1)
    assert git(clone, "log", "-2", "--format=%s") == "Compress files\nAdd the setting\n"
    assert "compress\nline sixteen" in (clone / BUFFILE).read_text()
    assert (clone / FRAME).read_text().endswith("three\n")


def test_file_that_master_moved(project, master, v1, kept):
    git(master, "mv", BUFFILE, "src/moved.c")
    commit(master, "Move")
    assert f"{BUFFILE}: master has no such file" in project.fail(*SUBMIT, master)
    edit(kept / "src/moved.c", "line 15\n", "line 15\ncompress\n")
    (kept / f"{BUFFILE}.rej").unlink()
    project.run(*SUBMIT, "--continue", kept)
    assert "compress" in (applied(master, v1) / "src/moved.c").read_text()


def test_short_context_is_not_placed_by_guessing(project, master, kept):
    change(master, SAMPLE, "# Other\n", "# Other\n\n# - Disk -\n\n#other\n")
    assert "more than one place" in project.fail(*SUBMIT, master)
    assert "+#temp_file_compression" in (kept / f"{SAMPLE}.rej").read_text()
    assert "temp_file_compression" not in (kept / SAMPLE).read_text()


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
        ([master, "--continue"], "not left by a conflict"),
        ([master, "--continue", "-v2"], "omit --version"),
    ]:
        assert complaint in project.fail(*SUBMIT, *arguments)
    (project.root / LETTER).unlink()
    assert f"{LETTER} is missing" in project.fail(*SUBMIT, master)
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
    longest = "Subject\n\n0001\n   0002\n" + ("é" * 76 + "\n") * 126
    write(project.root, {LETTER: longest})
    project.run("scripts/series", "check")
    for text, complaint in [
        (longest + "\n", "131 lines"),
        (longest.replace("é", "éé", 1), "line 5 has 77 columns"),
        (longest.replace("   0002", "See 0002"), "no line begins with 0002"),
        (longest.replace("0001", "00010"), "no line begins with 0001"),
        (longest.replace("\n\n", "\n"), "then a blank line"),
    ]:
        write(project.root, {LETTER: text})
        assert complaint in project.fail("scripts/series", "check")
