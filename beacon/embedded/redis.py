"""A throwaway Redis."""

import os
from signal import SIGKILL, SIGTERM

from beacon.embedded import programs
from beacon.embedded.ports import HOST
from beacon.embedded.process import Process
from beacon.embedded.server import Server


class Redis(Server):
    """Redis on loopback, with a random password. It keeps nothing on disk, so a restart empties it.

    Uses the machine's Redis 6.2 or later, else conda-forge's. `version` forces that conda-forge major.
    """

    _READY = "Ready to accept connections"
    _CRASH_SIGNAL = SIGKILL
    _STOP_SIGNAL = SIGTERM

    def __init__(self, version: str | None = None) -> None:
        found = None if version else programs.find("redis-server", os.get_exec_path(), minimum=(6, 2))
        self._bin = found or programs.install("redis-server", version or "8")
        super().__init__()

    @property
    def url(self) -> str:
        return f"redis://:{self._password}@{HOST}:{self.port}/0"

    def _prepare(self) -> Process:
        # In a file of the private folder, since anyone can read a command line.
        config = self.folder / "redis.conf"
        config.write_text(f'bind {HOST}\nport {self.port}\nrequirepass {self._password}\nsave ""\n')
        return Process(
            [self._bin / "redis-server", config],
            env={"LC_ALL": "C"},  # Redis exits if the environment names a locale that isn't installed.
            cwd=self.folder,
            log=self.folder / "redis.log",
        )
