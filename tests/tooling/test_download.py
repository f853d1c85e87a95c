"""The default source on a system that is not Debian, with a local file as the release."""

import hashlib

import pytest

from tooling import download
from tooling.errors import UserError


@pytest.fixture
def release(tmp_path, monkeypatch):
    path = tmp_path / "postgresql-18.6.tar.bz2"
    path.write_bytes(b"source")
    monkeypatch.setattr(download, "CACHE", tmp_path / "cache")
    monkeypatch.setattr(download, "RELEASE_URL", path.as_uri())
    monkeypatch.setattr(download, "RELEASE_SHA256", hashlib.sha256(b"source").hexdigest())
    monkeypatch.setattr(download, "debian_mirror", lambda: None)
    return path


def test_tarball_is_downloaded_once(release):
    download.default_tarball()
    release.unlink()
    assert download.default_tarball().read_bytes() == b"source"


@pytest.mark.parametrize("newest", ["postgresql-18.10.tar.gz", "postgresql-18_18.10.orig.tar.bz2"])
def test_newest_cached_release_is_taken(release, newest):
    downloads = download.CACHE / "downloads"
    downloads.mkdir(parents=True)
    older = ("-18.9.tar.bz2", "-18_18.9.orig.tar.bz2", "-18_18~rc1.orig.tar.bz2")
    for name in (newest, *(f"postgresql{each}" for each in older)):
        (downloads / name).touch()
    assert download.default_tarball().name == newest


def test_damaged_download_is_not_kept(release):
    release.write_bytes(b"sour")
    with pytest.raises(UserError, match="wrong SHA-256"):
        download.default_tarball()
    assert not list((download.CACHE / "downloads").iterdir())


def test_failed_download_suggests_source(release):
    release.unlink()
    with pytest.raises(UserError, match="--source"):
        download.default_tarball()
