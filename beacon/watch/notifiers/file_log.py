"""Matches as JSON lines in a file."""

import fcntl
import os
from collections.abc import Sequence
from pathlib import Path

from beacon.message import Message
from beacon.providers.bulk import BulkProvider


class FileLog(BulkProvider):
    name = "file-log"

    def __init__(self, path: Path) -> None:
        self._path = path

    def send_all(self, messages: Sequence[Message]) -> None:
        """The file is opened each time, so it may be rotated."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"  # by a crash, or a full disk
            file.write((("\n" if torn else "") + "".join(f"{each.text}\n" for each in messages)).encode())
            file.flush()
            os.fsync(file.fileno())
