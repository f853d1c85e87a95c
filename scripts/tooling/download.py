"""The default source: a release tarball of PostgreSQL 18, downloaded once."""

from __future__ import annotations

import hashlib
import shutil
import sys
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.errors import UserError
from tooling.layout import CACHE
from tooling.process import capture

RELEASE_URL = "https://ftp.postgresql.org/pub/source/v18.6/postgresql-18.6.tar.bz2"
RELEASE_SHA256 = "555610c24d53e4316da5b7d3fc25c279d96856d5e0e23ee308c328c5fa881d9f"

_PACKAGE = "postgresql-18"
_SUITES = ("forky", "sid")
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_TIMEOUT_SECONDS = 60


def default_tarball() -> Path:
    """The cached tarball; failing that Debian's, on Debian; failing that the official one."""
    downloads = CACHE / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    if cached := sorted(downloads.glob("postgresql-18*.tar.*")):
        return cached[-1]

    with TemporaryDirectory(dir=downloads) as scratch:
        tarball = _from_debian(Path(scratch)) or _from_release(Path(scratch))
        return tarball.rename(downloads / tarball.name)


def _debian_mirror() -> str | None:
    """The archive that this machine takes its own release from; None if it is not Debian."""
    release = Path("/etc/os-release")
    lines = release.read_text().splitlines() if release.exists() else []
    system = dict(line.replace('"', "").split("=", 1) for line in lines if "=" in line)
    if system.get("ID") != "debian":
        return None
    suites = (system.get("VERSION_CODENAME"), "oldstable", "stable", "testing", "unstable", "sid")
    form = "$(RELEASE) $(COMPONENT) $(REPO_URI)"
    targets = capture(["apt-get", "indextargets", "--no-release-info", "--format", form])
    mirrors = [
        target[2]
        for target in map(str.split, targets.splitlines())
        if len(target) == 3 and target[0] in suites and target[1] == "main"
    ]
    # Other vendors use the same suite names, but seldom the archive's own directory name.
    mirrors.sort(key=lambda uri: not uri.endswith("/debian/"))
    return mirrors[0] if mirrors else None


def _from_debian(scratch: Path) -> Path | None:
    mirror = _debian_mirror()
    if mirror is None:
        return None
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / "empty").mkdir()
    private = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": scratch / "empty",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
    }
    # The system's update hooks act on the system's lists, so they must not run.
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    (scratch / "apt.conf").write_text("".join(f"#clear APT::Update::{h};\n" for h in hooks))
    apt = ["apt-get", "-qq", "-c", str(scratch / "apt.conf")]
    apt += [word for name, value in private.items() for word in ("-o", f"{name}={value}")]

    for suite in _SUITES:
        print(f"Downloading Debian's source package {_PACKAGE} ({suite})", flush=True)
        entry = f"deb-src [signed-by={_KEYRING}] {mirror} {suite} main\n"
        (scratch / "sources.list").write_text(entry)
        try:
            capture([*apt, "update"])
            capture([*apt, "source", "--download-only", "--only-source", _PACKAGE], cwd=scratch)
        except UserError as error:
            print(error, file=sys.stderr)
            continue
        for path in scratch.glob(f"{_PACKAGE}_*.orig.tar.*"):
            if path.suffix != ".asc":
                return path
    return None


def _from_release(scratch: Path) -> Path:
    print(f"Downloading {RELEASE_URL}", flush=True)
    tarball = scratch / RELEASE_URL.rpartition("/")[2]
    try:
        response = urllib.request.urlopen(RELEASE_URL, timeout=_TIMEOUT_SECONDS)
        with response, tarball.open("wb") as file:
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise UserError(
            f"cannot download {RELEASE_URL}: {error}\nName a copy of PostgreSQL with --source."
        ) from error
    if hashlib.sha256(tarball.read_bytes()).hexdigest() != RELEASE_SHA256:
        raise UserError(f"the download of {RELEASE_URL} has the wrong SHA-256 checksum")
    return tarball
