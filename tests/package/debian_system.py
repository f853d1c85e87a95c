"""Acting as the administrator of a Debian system, with doc/production.md at hand."""

import os
import re
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).parent


def guide(heading):
    """The commands in a section of the guide, block by block."""
    text = (HERE / "../../doc/production.md").read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?ms)^```(?:sh|sql|dockerfile)\n(.*?)^```", section)


def shell(script, user="root", cwd="/", stdin="", fails=False):
    """Run a script, and return all that it printed."""
    result = subprocess.run(
        ["runuser", "-u", user, "--", "bash", "-ec", script],
        env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
        cwd=cwd,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(script, stdin, result.stdout, sep="\n")
    assert bool(result.returncode) == fails, result.stdout
    return result.stdout.strip()


class Cluster:
    def __init__(self, name, port):
        self.name = name
        self.port = port
        self.data = f"/var/lib/postgresql/18/{name}"

    def create(self, **settings):
        shell(f"pg_createcluster 18 {self.name} --port {self.port}")
        # A chroot shares the machine's TCP ports.
        Path(f"/etc/postgresql/18/{self.name}/conf.d/tcp.conf").write_text("listen_addresses=''\n")
        for name, value in settings.items():
            self.set(name, value)

    def set(self, name, value):
        shell(f"pg_conftool 18 {self.name} set {name} '{value}'")

    def control(self, action):
        shell(f"pg_ctlcluster 18 {self.name} {action}")

    def sql(self, script, database="postgres", fails=False):
        """Rows, notices and warnings."""
        psql = f"psql -XAtq -v ON_ERROR_STOP=1 -p {self.port} -d '{database}'"
        return shell(psql, "postgres", stdin=script, fails=fails)

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while self.sql(f"SELECT {condition}") != "t":
            assert time.monotonic() < deadline, condition
            time.sleep(0.2)
