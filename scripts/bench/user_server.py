"""A running server of the user's, on which nothing is created or changed."""

from __future__ import annotations

import socket
import struct
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from bench import database, procfs
from bench.model import Dataset
from tooling.errors import UserError


class UserServer:
    read_only = True
    temp_directory: Path | None = None

    def __init__(self, stack: ExitStack, conninfo: str) -> None:
        try:
            conninfo_to_dict(conninfo)
        except database.DatabaseError:
            # libpq's message quotes the string, which may hold a password.
            raise UserError(
                '--server is not a connection string, such as "host=/tmp dbname=shop" '
                "or postgresql://user@host/shop"
            ) from None
        self._conninfo = conninfo
        self.control = self.connect()
        stack.callback(self.control.close)
        self.is_local = self._shares_our_processes()

    def _shares_our_processes(self) -> bool:
        """Is the backend a child of the process that listens on our Unix socket?"""
        with socket.fromfd(self.control.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as peer:
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        listener, _, _ = struct.unpack("iII", credentials)
        try:
            return bool(listener) and procfs.parent(self.control.info.backend_pid) == int(listener)
        except OSError:
            return False

    def connect(self) -> database.Connection:
        return database.connect(self._conninfo)

    def load(self, dataset: Dataset) -> None:
        """The tables are the user's."""

    def settle(self) -> None:
        """The machine is the user's."""

    def disturbance(self) -> AbstractContextManager[None]:
        return nullcontext()

    def usage(self) -> None:
        """The postmaster's accounts include other people's sessions."""
