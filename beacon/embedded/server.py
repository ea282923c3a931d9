"""What the embedded servers share: a folder, a port, a password and a life cycle."""

import secrets
import shutil
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Self

from beacon.embedded import janitor
from beacon.embedded.ports import free_port
from beacon.embedded.process import Process


class Server(ABC):
    """A server that lives for one `with` block. In it, restarts keep the port and the folder."""

    _READY: ClassVar[str]
    _CRASH_SIGNAL: ClassVar[int]
    _STOP_SIGNAL: ClassVar[int]

    folder: Path
    process: Process

    def __init__(self, temp_root: str | None = None) -> None:
        self.port = free_port()
        self._password = secrets.token_hex(16)
        self._temp_root = temp_root

    @abstractmethod
    def _prepare(self) -> Process:
        """Fill the folder, and return the server's process, not yet started."""

    def __enter__(self) -> Self:
        prefix = f"beacon-{type(self).__name__.lower()}-"
        self.folder = Path(tempfile.mkdtemp(prefix=prefix, dir=self._temp_root))
        janitor.watch_folder(str(self.folder))
        try:
            self.process = self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        if hasattr(self, "process"):
            self.crash()  # The data is about to go, so there is nothing to save.
        shutil.rmtree(self.folder)
        janitor.forget(str(self.folder))

    def start(self) -> None:
        """Start the server, unless it is running, and wait until it accepts connections."""
        self.process.start()
        self.process.wait_for_log(self._READY)

    def stop(self) -> None:
        """Shut down cleanly."""
        self.process.stop(timeout=60, sig=self._STOP_SIGNAL)

    def crash(self) -> None:
        """End at once, saving nothing."""
        self.process.stop(sig=self._CRASH_SIGNAL)
