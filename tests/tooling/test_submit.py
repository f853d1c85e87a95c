"""scripts/series submit, and the check of the cover letter, run as a user runs them."""

import email.policy
import re
import shlex
import shutil

import pytest

from fake_project import BUFFILE, FRAME, SAMPLE, commit, edit, git, io_calls, make_postgres, write
from tooling.layout import PATCHES_MASTER, PROJECT
from tooling.patch import read_patches, split_hunks
from tooling.rebase import dropped
from tooling.setting import GUC_PARAMETERS

SUBMIT = ("scripts/series", "submit")
LETTER = "letters/series.txt"
BODY = '100% {naïve} %s "q"; \\n\n# kept\n\n  indented\n'
FIRST = "0001-Add-the-setting.patch"
SECOND = "0002-Compress-files.patch"


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.root / "gitconfig"))
    write(project.root, {"gitconfig": "[user]\nname = Zoë Tester\nemail = tester@example.org\n"})
    write(project.root, {LETTER: f"Compress %s files\n\n{BODY}"})
    write(project.root, {"letters/other.txt": "A part\n\n$fix\n\n$figures\n\nAt $benchmark\n"})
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


def read_letter(mail):
    (path,) = mail.glob("*-0000-cover-letter.txt")
    return email.message_from_bytes(path.read_bytes(), policy=email.policy.default)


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
    letter = read_letter(v1)
    assert letter["From"] == "Zoë Tester <tester@example.org>"
    assert letter["Subject"] == "[PATCH v1 0/2] Compress %s files"
    assert letter.get_content().startswith(f"{BODY}\nZoë Tester (2):\n  Add the setting\n")
    assert f"\nbase-commit: {head(master)}\n" in letter.get_content()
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
    write(project.root, {"letters/core.txt": "Setting\n\n$figures\n\nAt $benchmark, for $$0\n"})
    sender = "Other <other@example.org>"
    options = ("--through=core", "--from", sender, "--benchmark-url=https://example.org/b")
    assert "warning" not in project.run(*SUBMIT, master, *options)
    mail = project.root / "mail/core-v1"
    clone = applied(master, mail)
    assert git(clone, "log", "--format=%an <%ae> %s", "@{u}..") == f"{sender} Add the setting\n"
    letter = read_letter(mail)
    assert (letter["From"], letter["Subject"]) == (sender, "[PATCH v1 0/1] Setting")
    assert letter.get_content().startswith("At https://example.org/b, for $0\n\nOther (1):\n")

    header = "workload,connections,run,wall_seconds,disk_cap_bytes_per_second,build,method\n"
    runs = "hashjoin,1,1,10,125000000,stock,none\nhashjoin,1,1,6,125000000,core,lz4\n"
    write(project.root, {"doc/results/parts.csv": header + runs})
    output = project.run(*SUBMIT, master, "--through=Core", "-v2")
    assert "CHANGES HERE" in output and "--benchmark-url HERE" in output
    text = (project.root / "mail/core-v2/v2-0000-cover-letter.txt").read_text()
    assert "Changes since v1:\n*** CHANGES HERE ***" in text
    assert re.search(r"lz4\nTime on a 125 MB/s disk\n +join of md5 text +60\n", text)


def test_letter_draws_on_published_runs_or_has_blanks(project, master):
    write(project.root, {"letters/core.txt": "Setting\n\n$memory\n$raw\n$thread\n"})
    output = project.run(*SUBMIT, master, "--through=Core", "-o", "blank")
    assert all(f"{name} HERE" in output for name in ("MEMORY", "real.csv", "thread.csv"))

    header = "workload,connections,run,wall_seconds,method,"
    parts = (
        f"{header}build,paired_queries,cpu_seconds,peak_memory_bytes_per_connection\n"
        "bytea-join,1,1,1,none,stock,3,10,5000000\nbytea-join,1,1,1,lz4,core,3,9,7000000\n"
        "bytea-join,1,1,1,zstd,core,3,11,6000000\nbytea-join,1,1,1,lz4,rest,3,5,9000000\n"
    )
    thread = f"{header}duplicates,temp_bytes\n" + "".join(
        f"hashjoin,{w},1,100,none,{d},{w}000000\nhashjoin,{w},1,{100 - d - w},lz4,{d},1\n"
        for d in (1, 10)
        for w in (1, 4)
    )
    real = f"{header}paired_queries,cpu_seconds,temp_bytes\n" + "".join(
        f"{name},1,1,1,none,3,10,100\n{name},1,1,1,auto,3,{seconds},{size}\n"
        for name, seconds, size in (
            ("a-join", 9, 100),
            ("b-join", 11, 100),
            ("shrunk-join", 5, 60),
            ("a-sort", 4, 100),
        )
    )
    files = {"parts": parts, "thread": thread, "real": real}
    write(project.root, {f"doc/results/{name}.csv": text for name, text in files.items()})
    assert "HERE" not in project.run(*SUBMIT, master, "--through=Core")
    text = " ".join(read_letter(project.root / "mail/core-v1").get_content().split())
    assert text.startswith("2.00 MB 90% to 110% Hash join")
    assert "spills 1.00 MB to 4.00 MB; one run; w = 1 / 4: none lz4 d=1 100s" in text
    assert "d=1 100s / 100s 98 / 95 d=10 100s / 100s 89 / 86" in text


def test_part_without_a_letter_gets_the_general_one(project, master):
    assert "consistent" in project.run("scripts/series", "check")
    project.run(*SUBMIT, master, "--through=Core")
    assert read_letter(project.root / "mail/core-v1")["Subject"] == "[PATCH v1 0/1] A part"


@pytest.fixture
def with_fix(project):
    """The series, behind a fix that master needs with other context and that Rest builds on."""
    commits = git(project.work, "rev-list", "--reverse", "base..").split()
    git(project.work, "reset", "--quiet", "--hard", "base")
    edit(project.work / BUFFILE, "line 17\n", "line 17 mended\n")
    commit(project.work, "Mend\n\nBackpatch-through: 18")
    git(project.work, "cherry-pick", *commits)
    edit(project.root / "README.patchset", "    Core\n", "    Fix\n      0001  Mend\n    Core\n")
    write(project.root, {"patches/context": f"{SAMPLE} 1\n{BUFFILE} 2\n"})
    write(project.root, {"letters/fix.txt": "Bugs\n\nHi\n"})
    project.run("scripts/series", "export")


def test_fix_has_its_own_mail_and_a_form_for_18(project, with_fix, master, pg18):
    change(master, BUFFILE, "line 20", "line twenty")
    project.run(*SUBMIT, master, "--through=Fix", "--source", pg18, "--from=O <o@example.org>")
    mail = project.root / "mail/fix-v1"
    assert read_letter(mail)["Subject"] == "[PATCH v1 0/1] Bugs"
    assert "mended" in (applied(master, mail) / BUFFILE).read_text()
    git(pg18, "am", mail / "v1-0001-Mend.REL_18.txt")
    assert "mended" in (pg18 / BUFFILE).read_text()
    assert (
        git(pg18, "log", "-1", "--format=%an %B").split() == "O Mend Backpatch-through: 18".split()
    )


@pytest.mark.parametrize("master_has_it", [False, True])
def test_fix_can_be_left_out(project, with_fix, master, pg18, v1, master_has_it):
    edit(project.root / LETTER, "# kept", "$fix")
    if master_has_it:
        git(master, "am", project.root / "patches/0001-Mend.patch")
        assert "--without-fix" in project.fail(*SUBMIT, master, "--source", pg18, "-o", "out")
    else:
        project.run(*SUBMIT, master, "-o", "out")
        assert "bug fixes" in read_letter(project.root / "out").get_content()
    project.run(*SUBMIT, master, "--source", pg18, "--without-fix")
    assert sorted(path.name for path in v1.glob("*.patch")) == [f"v1-{FIRST}", f"v1-{SECOND}"]
    assert "bug fixes" not in read_letter(v1).get_content()
    text = (applied(master, v1) / BUFFILE).read_text()
    assert "compress" in text and ("mended" in text) == master_has_it
    assert "nothing to post" in project.fail(*SUBMIT, master, "--without-fix", "--through=Fix")


def test_hunks_indented_for_master_can_be_merged(project, master, pg18, v1, kept):
    project.change_io_calls()
    project.run("scripts/series", "export")
    project.run(*SUBMIT, master, "-o", "out")
    change(master, BUFFILE, "line 4\n", "line four\n")
    assert BUFFILE in project.fail(*SUBMIT, master, "--source", pg18)
    text = (master / BUFFILE).read_text().replace("buffer.", "buffer->")
    write(kept, {BUFFILE: text.replace("line 5\n", "line five\n")})
    git(kept, "add", BUFFILE)
    project.run(*SUBMIT, "--continue", kept)
    assert (applied(master, v1) / BUFFILE).read_text().endswith(io_calls("rc", "buffer->data"))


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
    edit(project.root / LETTER, "# kept", "At $benchmark")
    project.run(*SUBMIT, master)
    assert "At https://example.org/series.git\n" in (v1 / "v1-0000-cover-letter.txt").read_text()


def test_two_conflicts_are_resolved_in_turn_and_only_once(project, master, pg18, v1, kept):
    change(master, SAMPLE, "- Disk -", "- Storage -")
    change(master, BUFFILE, "line 16", "line sixteen")
    before = state(master)
    output = project.fail(*SUBMIT, master, "--source", pg18)
    assert "Add the setting" in output and SAMPLE in output and not v1.exists()
    go_on = shlex.split(next(line for line in output.splitlines() if "--continue" in line))
    assert "left from a conflict" in project.fail(*SUBMIT, master)
    assert "are not resolved" in project.fail(*go_on)
    git(kept, "add", SAMPLE)
    assert "have conflict markers" in project.fail(*go_on)

    resolve(kept, SAMPLE, "# - Storage -\n\n#temp_file_compression = none\n")
    write(kept, {f"{SAMPLE}~": "backup\n"})
    assert f"{SAMPLE}~" in project.fail(*go_on)
    (kept / f"{SAMPLE}~").unlink()
    output = project.fail(*go_on)
    assert "Compress files" in output and BUFFILE in output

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
    assert f"merged three ways:\n  {BUFFILE}" in project.run(*SUBMIT, master, "--source", pg18)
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
    assert not list(dropped(patch.diffs, patch.diffs))
    for name, diff in patch.diffs.items():
        for hunk in split_hunks(diff)[1:]:
            if re.search(r"(?m)^[-+].*\w", hunk):
                lost = list(dropped(patch.diffs, {**patch.diffs, name: diff.replace(hunk, "")}))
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
    assert " = 1: " in ours[0] and " ! 2: " in ours[1]
    assert ours[2:] == real[2:] and "    ++squeeze" in ours


def test_previous_is_applied_to_its_own_base(project, master, pg18, v1):
    project.run(*SUBMIT, master)
    change(master, BUFFILE, "line 18", "line eighteen")
    for path in v1.iterdir():  # As some mail programs save attachments.
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    project.run(*SUBMIT, master, "-v2", "--previous", v1, "--source", pg18)
    text = (project.root / "mail/v2/v2-range-diff.txt").read_text()
    assert " = 1: " in text and " ! 2: " in text and "line eighteen" in text


def test_previous_whose_base_is_missing(project, master, scratch):
    older = make_postgres(scratch / "older", "19devel")
    options = ("--cover-letter", "--base=HEAD~2", "-o", scratch / "sent", "HEAD~2")
    git(applied(older, project.root / "patches"), "format-patch", *options)
    assert "lacks the base" in project.run(*SUBMIT, master, "-v2", "--previous", scratch / "sent")
    assert " = 2: " in (project.root / "mail/v2/v2-range-diff.txt").read_text()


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
    shutil.rmtree(project.root / "letters")
    assert "letters/other.txt" in project.fail(*SUBMIT, master)
    assert not (project.root / "mail").exists() and not (master / "mail").exists()


def test_unusable_previous(project, master, scratch, v1):
    project.run(*SUBMIT, master)
    assert "give --version 2" in project.fail(*SUBMIT, master, "-o", "out", "--previous", v1)
    first, second = ((v1 / f"v1-{name}").read_text() for name in (FIRST, SECOND))
    previous = scratch / "previous"
    for files, complaint in [
        ({}, "holds no patches"),
        ({"notes.txt": ""}, "holds no patches"),
        ({"v1-0001-a.patch": "text\n"}, "format detection failed"),
        ({"v1-0001-a.patch": first}, "patches 1 to 2"),
        (
            {"v1-0001-a.patch": first, "v2-0002-b.patch": second.replace(" v1 ", " v2 ")},
            "one version",
        ),
        ({"v1-0001-a.patch": first, "v1-0002-b.patch": second.removesuffix("+}\n")}, "corrupt"),
    ]:
        shutil.rmtree(previous, ignore_errors=True)
        write(previous, files)
        output = project.fail(*SUBMIT, master, "-v3", "--previous", previous)
        assert "--previous: " in output and complaint in output
    assert list(v1.parent.iterdir()) == [v1]


def test_check_holds_the_letter_to_its_limits(project):
    line = "é" * 76 + "\n"
    page, core = "Subject\n\n" + line * 63, "letters/core.txt"
    for name, text, complaint in [
        (LETTER, page + line * 66, "131 lines"),
        (core, page + line, "through Core:\n  it has 66 lines"),
        (core, page.replace("Subject", "$what"), "unknown field; write $$ for a $: 'what'"),
        (core, page.replace("Subject", "$5"), "write $$ for a $"),
        (core, page.replace("é", "éé", 1), "line 3 has 77 columns"),
        (core, page.replace("\n\n", "\n"), "then a blank line"),
    ]:
        write(project.root, {core: page, LETTER: page + line * 65})
        project.run("scripts/series", "check")
        write(project.root, {name: text})
        assert complaint in project.fail("scripts/series", "check")
