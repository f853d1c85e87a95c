"""A build directory, from fetching PostgreSQL to installing it.

    settings.json   what ./configure was told
    upstream/       pristine PostgreSQL
    source/         the same with the series applied
    pg/             PostgreSQL's own meson build directory
    install/        the installation, unless there is a --prefix

The directory itself is the meson build directory of the project's meson.build,
which runs this module to compile.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from tooling import patched, source
from tooling.contents import parts_of_form
from tooling.errors import UserError, run_program
from tooling.layout import CACHE, DEFAULT_BUILDDIR, PATCHES_18, PATCHES_MASTER, PROJECT
from tooling.packages import ensure_packages
from tooling.patch import Patch, read_series
from tooling.process import Command, capture, run, succeeds
from tooling.unprivileged import is_reachable, search_path, server_user

# Where root keeps source/ and pg/ when the user who runs the tests cannot reach them.
ANNEXES = Path("/var/cache/postgresql-temp-file-compression")

_PACKAGES = (
    *("bison", "bzip2", "flex", "gcc", "git", "meson", "ninja-build", "perl", "pkg-config"),
    *("libc6-dev", "libicu-dev", "liblz4-dev", "libreadline-dev", "libzstd-dev", "zlib1g-dev"),
)
PACKAGES_WITH_TAP = (*_PACKAGES, "libipc-run-perl")
_COMMON = {"lz4": "enabled", "zstd": "enabled", "tap_tests": "enabled"}
_OPTIMISED = {"optimization": "2", "debug": "false"}
_DEBUG = {
    "optimization": "g",
    "debug": "true",
    "cassert": "true",
    "injection_points": "true",
    "werror": "true",
}


@dataclass(frozen=True)
class Settings:
    """The choices of ./configure. None stands for the default."""

    source: str | None = None
    prefix: str | None = None
    debug: bool = False
    options: dict[str, str] = field(default_factory=dict)
    compiler: str | None = None
    patches: int | str | None = None
    """How many of the series to apply, or the last part."""


class Build:
    """A build directory, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.upstream = self.path / "upstream"
        self.source = self.path / "source"
        self.pg = self.path / "pg"
        self._marker = self.path / ".made-by-configure"
        self._settings = self.path / "settings.json"

    def settings(self) -> Settings | None:
        """What the directory was configured with; None if it never was."""
        if not (self._marker.exists() and self._settings.exists()):
            return None
        try:
            return Settings(**json.loads(self._settings.read_text()))
        except (ValueError, TypeError) as error:
            raise UserError(f"{self._settings} is damaged; run ./configure again") from error

    @property
    def series(self) -> list[Patch]:
        """The patches that this build has, in the form that fits its PostgreSQL."""
        return _select(source.tree_version(self.upstream), self._require_settings().patches)

    @property
    def bindir(self) -> Path:
        return self._prefix(self._require_settings()) / "bin"

    def validate(self, settings: Settings) -> None:
        """Refuse a directory that is not ours to fill."""
        if settings.source and self.path.is_relative_to(settings.source):
            raise UserError(f"the build directory is inside the source, {settings.source}")
        if not self.path.exists() or self._marker.exists():
            return
        if not self.path.is_dir() or any(self.path.iterdir()):
            raise UserError(
                f"{self.path} exists and was not made by ./configure; choose another --builddir"
            )

    def configure(self, settings: Settings) -> None:
        """Fetch and patch PostgreSQL and run meson, keeping whatever is still valid."""
        self.validate(settings)
        without_tap = settings.options.get("tap_tests") == "disabled"
        ensure_packages(_PACKAGES if without_tap else PACKAGES_WITH_TAP)
        _open_umask()
        self.path.mkdir(parents=True, exist_ok=True)
        self._marker.touch()
        self._make_trees()

        with TemporaryDirectory(dir=self.path) as scratch:
            fetched = Path(scratch) / "fetched"
            source.fetch(settings.source, fetched)
            version = source.tree_version(fetched)
            patches = _select(version, settings.patches)
            print(f"Applying {len(patches)} patches to PostgreSQL {version.text}")
            patched.update(fetched, patches, self.source)
            if self.upstream.exists():
                self.upstream.rename(Path(scratch) / "replaced")
            fetched.rename(self.upstream)

        self._set_up_postgres(settings, version)
        self._settings.write_text(json.dumps(asdict(settings), indent=2) + "\n")
        shutil.rmtree(self.path / "meson-private", ignore_errors=True)
        capture(["meson", "setup", self.path, PROJECT])

    def refresh(self) -> None:
        """Bring source/ up to date with the patches."""
        settings = self._require_settings()
        _open_umask()
        version = source.tree_version(self.upstream)
        if not (self.source.exists() and self._is_set_up(self._meson_arguments(settings, version))):
            self.configure(settings)
        elif not patched.is_current(self.series, self.source):
            print(f"The patches changed; updating {self.source}")
            patched.update(self.upstream, self.series, self.source)

    def compile(self) -> None:
        """Build and install whatever is out of date."""
        self.refresh()
        self.ninja("all")
        install = ["meson", "install", "--quiet", "--no-rebuild"]
        # Newer files under a --prefix may come from another build.
        if self._require_settings().prefix is None:
            install.append("--only-changed")
        run_build_tool(install, self.pg)
        print(f"PostgreSQL is installed in {self.bindir.parent}")

    def ninja(self, target: str) -> None:
        run_build_tool(["ninja", target], self.pg)

    def _require_settings(self) -> Settings:
        if (settings := self.settings()) is None:
            raise UserError(f"{self.path} is not configured; run ./configure")
        return settings

    def _prefix(self, settings: Settings) -> Path:
        return Path(settings.prefix) if settings.prefix else self.path / "install"

    def _make_trees(self) -> None:
        """Make source/ and pg/, as links to an annex if the tests could not reach them here."""
        annex = ANNEXES / hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        for tree in (self.source, self.pg):
            home = annex / tree.name
            if tree.is_symlink() and tree.resolve() != home.resolve():
                tree.unlink()  # The build directory was copied or moved.
            if tree.exists():
                continue
            if not tree.is_symlink() and is_reachable(self.path):
                tree.mkdir()
                continue
            print(f"Other users cannot reach {self.path}, so {tree.name}/ is kept in {annex}")
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir(parents=True)
            tree.unlink(missing_ok=True)
            tree.symlink_to(home)

    def _meson_arguments(self, settings: Settings, version: source.Version) -> list[str]:
        """PostgreSQL's version, then the arguments of "meson setup": what pg/ depends on."""
        options = _COMMON | (_DEBUG if settings.debug else _OPTIMISED) | settings.options
        return [
            version.text,
            str(self.pg.resolve()),
            str(self.source.resolve()),
            f"--prefix={self._prefix(settings)}",
            *(f"-D{name}={value}" for name, value in options.items()),
        ]

    def _is_set_up(self, arguments: list[str]) -> bool:
        record = self.pg / "set-up-with.json"
        return record.exists() and record.read_text() == json.dumps(arguments)

    def _set_up_postgres(self, settings: Settings, version: source.Version) -> None:
        """Start pg/ afresh if its arguments changed, since meson never forgets an option."""
        arguments = self._meson_arguments(settings, version)
        if self._is_set_up(arguments):
            return
        pg = self.pg.resolve()
        with TemporaryDirectory(dir=pg.parent) as scratch:
            previous = pg.rename(Path(scratch) / "previous")
            try:
                run_build_tool(["meson", "setup", *arguments[1:]], self.path, settings.compiler)
            except BaseException:
                shutil.rmtree(pg, ignore_errors=True)
                previous.rename(pg)
                raise
        (pg / "set-up-with.json").write_text(json.dumps(arguments))


def _select(version: source.Version, through: int | str | None) -> list[Patch]:
    """The form of the series that fits a version, up to a number or a part."""
    form = PATCHES_18 if version.major == 18 else PATCHES_MASTER
    if isinstance(through, str):
        return [patch for part in parts_of_form(PROJECT, form, through).values() for patch in part]
    series = read_series(PROJECT / form)
    if len(series) < (through or 0):
        raise UserError(f"{form} holds only {len(series)} patches")
    return series[:through]


def run_build_tool(command: Command, directory: Path, compiler: str | None = None) -> None:
    """Run a step of a PostgreSQL build.

    Meson records the programs it finds, and the tests run them, so it may find
    only those open to the server user. Without the directory in its hash,
    ccache shares objects between build directories.
    """
    env = {"PATH": search_path(), "CCACHE_NOHASHDIR": "1"}
    if compiler:
        env["CC"] = f"ccache {compiler}" if shutil.which("ccache") else compiler
    run(command, cwd=directory, env=env)


def ensure_built() -> Path:
    """Configure and compile the default build as far as needed; return its bin directory."""
    writable = os.access(DEFAULT_BUILDDIR if DEFAULT_BUILDDIR.exists() else PROJECT, os.W_OK)
    build = Build(DEFAULT_BUILDDIR if writable else CACHE / "build")
    if build.settings() is None:
        # A benchmark runs no tests, so it does without the modules that they need.
        has_modules = succeeds(["perl", "-MIPC::Run", "-MTest::More", "-MTime::HiRes", "-e1"])
        build.configure(Settings(options={} if has_modules else {"tap_tests": "disabled"}))
    build.compile()
    return build.bindir


def _open_umask() -> None:
    """Let the server user read what root builds."""
    if server_user() is not None:
        os.umask(0o022)


if __name__ == "__main__":
    run_program("compile", Build(Path(sys.argv[1])).compile)
