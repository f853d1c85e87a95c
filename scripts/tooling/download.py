"""The default source: a release tarball of PostgreSQL 18, downloaded once."""

from __future__ import annotations

import hashlib
import re
import shutil
import sys
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling.apt import PACKAGE, SUITES_WITH_18, Apt, debian_mirror, debian_sources
from tooling.errors import UserError
from tooling.layout import CACHE

RELEASE_URL = "https://ftp.postgresql.org/pub/source/v18.6/postgresql-18.6.tar.bz2"
RELEASE_SHA256 = "555610c24d53e4316da5b7d3fc25c279d96856d5e0e23ee308c328c5fa881d9f"

_TIMEOUT_SECONDS = 60


def default_tarball() -> Path:
    """The cached tarball; failing that Debian's, on Debian; failing that the official one."""
    downloads = CACHE / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    if cached := list(downloads.glob("postgresql-18*.tar.*")):
        return max(cached, key=_minor_version)

    with TemporaryDirectory(dir=downloads) as scratch:
        tarball = _from_debian(Path(scratch)) or _from_release(Path(scratch))
        return tarball.rename(downloads / tarball.name)


def _minor_version(tarball: Path) -> int:
    """Of postgresql-18.6.tar.bz2 or postgresql-18_18.6.orig.tar.bz2; -1 for a beta."""
    match = re.search(r"18\.(\d+)", tarball.name)
    return int(match[1]) if match else -1


def _from_debian(scratch: Path) -> Path | None:
    if debian_mirror() is None:
        return None
    for suite in SUITES_WITH_18:
        print(f"Downloading Debian's source package {PACKAGE} ({suite})", flush=True)
        try:
            Apt(scratch / suite, debian_sources("deb-src", suite)).download_source()
        except UserError as error:
            print(error, file=sys.stderr)
            continue
        return next(p for p in (scratch / suite).glob("*.orig.tar.*") if p.suffix != ".asc")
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
