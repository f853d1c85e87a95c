"""scripts/package as far as the source package, on a local archive with a tiny PostgreSQL."""

import shutil
import subprocess

import pytest

from fake_project import BUFFILE, edit, write
from tooling.layout import PROJECT
from tooling.packages import ensure_packages

PACKAGE = "scripts/package"


def output_of(*command, cwd=None):
    return subprocess.check_output(command, cwd=cwd, text=True)


def sorts_below(first, second):
    return subprocess.call(["dpkg", "--compare-versions", first, "lt", second]) == 0


@pytest.fixture
def archive(project, pg18, scratch):
    """Serves pg18 as a source package, and returns the options that name the archive."""
    if not shutil.which("apt-get"):
        pytest.skip("this system has no apt")
    ensure_packages(["dpkg-dev"])
    shutil.copy(PROJECT / PACKAGE, project.root / PACKAGE)
    home = scratch / "archive"

    def serve(version="18.6-3", binary=None, name="postgresql-18"):
        tree = shutil.copytree(pg18, home / "tree", ignore=shutil.ignore_patterns(".git"))
        output_of("tar", "-czf", f"{name}_18.6.orig.tar.gz", "tree", cwd=home)
        who = "Tester <tester@example.org>"
        debian = {
            "source/format": "3.0 (quilt)\n",
            "patches/series": "# Debian's own",
            "control": f"Source: {name}\nMaintainer: {who}\n\nPackage: {name}\nArchitecture: all\n",
            "changelog": f"{name} ({version}) unstable; urgency=low\n\n  * New.\n\n"
            f" -- {who}  Mon, 01 Jan 2024 00:00:00 +0000\n",
        }
        write(tree / "debian", debian)
        output_of("dpkg-source", "--build", "tree", cwd=home)
        entry = f"Package: {name}\nVersion: {binary or version}\nArchitecture: all\nFilename: x\n"
        write(home, {"Sources": output_of("dpkg-scansources", ".", cwd=home), "Packages": entry})
        uri = home.as_uri().replace("file:", "copy:")
        write(home, {"a.sources": f"Types: deb\nURIs: {uri}\nSuites: ./\nTrusted: yes\n"})
        return ("--source-only", "--release", "local", "--apt-sources", home / "a.sources")

    return serve


def built(project):
    (dsc,) = project.root.glob("build-packages/local/*/*.dsc")
    return dsc


def test_source_package_has_the_series(project, archive, scratch):
    project.run(PACKAGE, *archive())
    output_of("dpkg-source", "--extract", built(project), scratch / "tree")
    assert (scratch / "tree" / BUFFILE).read_text() == (project.work / BUFFILE).read_text()


@pytest.mark.parametrize(
    "source, binary, updates",
    [
        ("18.6-3", "18.6-3", ["18.6-3+b1", "18.6-3+deb14u1", "18.6-3.1", "18.6-4"]),
        ("18.6-3", "18.6-3+b1", ["18.6-3+b2", "18.6-3+deb14u1"]),
        ("18.6-0+deb14u1", "18.6-0+deb14u1", ["18.6-0+deb14u1+b1", "18.6-0+deb14u2"]),
        ("18.6-1.pgdg13+1", "18.6-1.pgdg13+1", ["18.6-1.pgdg13+2", "18.7-1.pgdg13+1"]),
    ],
)
def test_version_sorts_just_above_the_original(project, archive, source, binary, updates):
    project.run(PACKAGE, *archive(source, binary), "--revision", "2")
    version = built(project).parent.name
    assert version == f"{binary}compress2" and sorts_below(binary, version)
    assert all(sorts_below(version, update) for update in updates)


def test_series_is_not_added_twice(project, archive):
    options = archive()
    project.run(PACKAGE, *options)
    assert "has the series already" in project.fail(PACKAGE, *options, "--source", built(project))


def test_other_packages_are_refused(project, archive, scratch):
    options = archive(name="other")
    assert "have no postgresql-18" in project.fail(PACKAGE, *options)
    dsc = scratch / "archive/other_18.6-3.dsc"
    assert "is the source of other" in project.fail(PACKAGE, *options, "--source", dsc)


def test_bad_options_are_refused(project, archive):
    assert "1 or more" in project.fail(PACKAGE, "--revision", "0")
    assert "not the .dsc file" in project.fail(PACKAGE, "--source", "configure")
    assert "not a file of apt sources" in project.fail(PACKAGE, "--apt-sources", "configure")
    assert "no file absent.list" in project.fail(PACKAGE, "--apt-sources", "absent.list")


def test_patch_that_needs_fuzz_is_named(project, archive, pg18):
    edit(pg18 / BUFFILE, "line 13", "line thirteen")
    assert "0002-Compress-files.patch" in project.fail(PACKAGE, *archive())
    assert not list(project.root.glob("build-packages/*"))


def test_check_finds_a_patch_that_only_git_applies(project, pg18):
    check = ("scripts/check", "--source", pg18, "no-fuzz")
    assert "1 passed" in project.run(*check)
    # With less context after a change than before it, patch wants it at the end of the file.
    patch = project.root / "patches/18/0002-Compress-files.patch"
    edit(patch, "@@ -13,6 +13,7 @@", "@@ -13,4 +13,5 @@")
    edit(patch, " line 17\n line 18\n", "")
    assert "Hunk #1 FAILED" in project.fail(*check)
