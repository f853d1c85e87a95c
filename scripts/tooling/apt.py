"""Reading Debian's archives without touching the system's apt state."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from tooling.errors import UserError
from tooling.process import capture

PACKAGE = "postgresql-18"
SUITES_WITH_18 = ("forky", "sid")

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def os_release() -> dict[str, str]:
    release = Path("/etc/os-release")
    lines = release.read_text().splitlines() if release.exists() else []
    return dict(line.replace('"', "").split("=", 1) for line in lines if "=" in line)


def debian_mirror() -> str | None:
    """The archive that this machine takes its own release from; None if it is not Debian."""
    system = os_release()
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


def debian_sources(kind: str, suite: str) -> dict[str, str]:
    """Sources for a suite of Debian's archive; `kind` is deb or deb-src."""
    if not (mirror := debian_mirror()):
        raise UserError("apt has no Debian mirror here; name the archives with --apt-sources")
    return {"debian.list": f"{kind} [signed-by={_KEYRING}] {mirror} {suite} main\n"}


class Apt:
    """An apt that knows only the given sources, by file name, and has nothing installed."""

    def __init__(self, home: Path, sources: Mapping[str, str]) -> None:
        (home / "lists/partial").mkdir(parents=True)
        (home / "sources").mkdir()
        for name, text in sources.items():
            (home / "sources" / name).write_text(text)
        private = {
            "Dir::Etc::SourceList": "/dev/null",
            "Dir::Etc::SourceParts": home / "sources",
            "Dir::Etc::Preferences": "/dev/null",
            "Dir::Etc::PreferencesParts": "/dev/null",
            "Dir::State::Lists": home / "lists",
            "Dir::State::Status": "/dev/null",
            "Dir::Cache": home,
            "APT::Default-Release": "",
        }
        # The system's update hooks act on the system's lists, so they must not run.
        hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
        lines = [f"#clear APT::Update::{hook};\n" for hook in hooks]
        lines += [f'{name} "{value}";\n' for name, value in private.items()]
        (home / "apt.conf").write_text("".join(lines))
        self._home = home
        self._run("apt-get", "-qq", "--error-on=any", "update")

    def download_source(self, package: str = PACKAGE) -> Path:
        """Fetch the newest version of a source package; return its .dsc file."""
        self._run("apt-get", "-qq", "source", "--download-only", "--only-source", package)
        return next(self._home.glob("*.dsc"))

    def versions(self) -> list[str]:
        """The versions of PostgreSQL 18 that are served, newest first."""
        table = self._run("apt-cache", "madison", PACKAGE)
        return [line.split()[2] for line in table.splitlines()]

    def build_dependencies(self, dsc: Path) -> list[str]:
        """The packages that a build needs, under the environment's DEB_BUILD_PROFILES."""
        plan = self._run("apt-get", "--simulate", "--no-install-recommends", "build-dep", dsc)
        return [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]

    def _run(self, program: str, *arguments: str | Path) -> str:
        return capture([program, "-c", self._home / "apt.conf", *arguments], cwd=self._home)
