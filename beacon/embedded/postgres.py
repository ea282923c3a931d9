"""A throwaway PostgreSQL."""

import glob
import os
import pwd
import secrets
import sys
from pathlib import Path
from signal import SIGINT, SIGQUIT

from beacon.embedded import programs
from beacon.embedded.ports import HOST
from beacon.embedded.process import Process
from beacon.embedded.server import Server

# Where packages put the server, off the PATH: Debian, Red Hat, Homebrew (twice), Postgres.app.
_USUAL_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
)
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


class Postgres(Server):
    """PostgreSQL on loopback, with a random password, and as durable as in production.

    Uses the machine's PostgreSQL 14 or later, else conda-forge's. `version` forces that conda-forge major.
    """

    _READY = "database system is ready to accept connections"
    # An immediate shutdown: no checkpoint, so the next start runs crash recovery. Unlike SIGKILL, it
    # frees shared memory and reaches the backends, each of which has a process group of its own.
    _CRASH_SIGNAL = SIGQUIT
    _STOP_SIGNAL = SIGINT

    def __init__(self, version: str | None = None) -> None:
        # PostgreSQL refuses to run as root.
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        found = None if version else self._find()
        self._bin = found or programs.install("postgresql", version or "18")
        # Root's own temporary folder may be closed to that user.
        super().__init__(temp_root="/tmp" if self._user else None)

    @property
    def url(self) -> str:
        return self._url("postgres")

    def create_database(self) -> str:
        """Create an empty database, and return its URL."""
        import psycopg
        from psycopg import sql

        name = f"beacon_{secrets.token_hex(6)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self._url(name)

    def program(self, name: str) -> Path:
        """The path of a program that came with this server, such as `pg_dump`."""
        path = self._bin / name
        if not path.is_file():
            raise FileNotFoundError(f"The PostgreSQL in {self._bin} has no program {name!r}")
        return path

    def _url(self, database: str) -> str:
        return f"postgresql://postgres:{self._password}@{HOST}:{self.port}/{database}"

    def _find(self) -> Path | None:
        usual = [folder for pattern in _USUAL_FOLDERS for folder in sorted(glob.glob(pattern), reverse=True)]
        return programs.find("postgres", [*os.get_exec_path(), *usual], minimum=(14, 0), user=self._user)

    def _prepare(self) -> Process:
        data, password = self.folder / "data", self.folder / "password"
        data.mkdir(mode=0o700)
        password.touch(mode=0o600)
        password.write_text(self._password)
        (self.folder / "postgres.log").touch(mode=0o600)
        if self._user:
            for path in (data, password):
                os.chown(path, self._user.pw_uid, self._user.pw_gid)
            # The folder stays root's, so that no one can swap the log for a link.
            self.folder.chmod(0o711)

        with self._command(
            "initdb",
            f"--pgdata={data}",
            "--username=postgres",
            f"--pwfile={password}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            f"--locale={_LOCALE}",
            "--lc-messages=C",
            "--no-sync",  # For the first files only: the server itself syncs.
        ) as initdb:
            if initdb.wait(timeout=120) != 0:
                raise initdb.failure("failed")
        password.unlink()

        return self._command(
            "postgres",
            f"-D{data}",
            f"--port={self.port}",
            f"--listen_addresses={HOST}",
            "--unix_socket_directories=",
            "--max_connections=300",
        )

    def _command(self, program: str, *args: str) -> Process:
        return Process(
            [self.program(program), *args],
            env={"PATH": os.defpath, "LC_ALL": _LOCALE, "TZ": "UTC"},
            inherit_env=False,
            cwd=self.folder,
            log=self.folder / "postgres.log",
            user=self._user,
            orphan_signal=self._CRASH_SIGNAL,
        )
