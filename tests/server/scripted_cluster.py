"""A cluster that runs SQL scripts, and leaves its data to another server."""

from __future__ import annotations

import signal

from tooling import process
from tooling.cluster import Cluster
from tooling.errors import UserError
from tooling.unprivileged import identity


class ScriptedCluster(Cluster):
    def sql(self, script: str) -> str:
        """Run a script in psql; a failure comes with the server's log."""
        try:
            return self.run("psql", "-XqAt", "-vON_ERROR_STOP=1", self.conninfo, stdin=script)
        except UserError as error:
            raise UserError(f"{error}\n{self.log.read_text()}") from error

    def stop(self) -> None:
        """Shut down cleanly, for another server to take over the data."""
        self._postmaster.send_signal(signal.SIGINT)
        self._postmaster.wait()

    def upgrade_from(self, old: ScriptedCluster) -> None:
        """Run pg_upgrade, which writes to its working directory.  Both must be stopped."""
        command: process.Command = [self._bindir / "pg_upgrade", "--no-sync", "--username=bench"]
        places: process.Command = ["-b", old._bindir, "-d", old.data, "-D", self.data]
        process.capture([*command, *places], cwd=self.socket_directory, env=self._env, **identity())

    def crash(self) -> None:
        """Shut down at once, and leave every file as it is."""
        self._postmaster.send_signal(signal.SIGQUIT)
        self._postmaster.wait()
