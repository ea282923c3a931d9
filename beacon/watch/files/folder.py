"""The watched folder: which files are complete, claiming them, and moving them on.

A claim is one rename, from IN/ to .claimed/POSITION-SIZE-ID/, so a file is in exactly one place whenever a
worker dies, and the names under .claimed/ are the order in which files are applied.
"""

import logging
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from msgspec import DecodeError, json

from beacon.watch.files.layout import Layout

log = logging.getLogger("beacon")

Sightings = dict[str, tuple[str, float]]
"""For each file in IN/, its state, and when it was first seen in that state."""

_UNFINISHED = re.compile(r"\..*|~\$.*|.*\.(tmp|part|partial|filepart|crdownload)", re.IGNORECASE | re.DOTALL)
_CLAIM = re.compile(r"(\d{12})-(\d+)-([0-9a-f]{32})")
_BOOKMARK = ".bookmark"
_MAX_STEM_BYTES = 200


class Claim(NamedTuple):
    home: Path
    position: int
    size: int
    id: str

    def file(self) -> Path | None:
        """None if a worker died before moving the file in, or after moving it out."""
        with suppress(FileNotFoundError):
            return next((self.home / name for name in os.listdir(self.home) if name[0] != "."), None)
        return None

    def is_as_claimed(self, file: Path) -> bool:
        found = file.lstat()
        return stat.S_ISREG(found.st_mode) and found.st_size == self.size

    def bookmark(self) -> Layout | None:
        with suppress(FileNotFoundError, DecodeError):
            return json.decode((self.home / _BOOKMARK).read_bytes(), type=Layout)
        return None

    def save_bookmark(self, layout: Layout) -> None:
        """Only a short cut: without it, the file is surveyed again and read from the top."""
        with suppress(FileNotFoundError):
            (self.home / _BOOKMARK).write_bytes(json.encode(layout))

    def release(self) -> None:
        """Remove the claim, unless a file is in it."""
        with suppress(OSError):
            (self.home / _BOOKMARK).unlink(missing_ok=True)
            self.home.rmdir()

    def tagged(self, name: str, suffix: str = "") -> str:
        """A name that no other claim makes, and that is short enough for the file system."""
        stem, extension = (name, suffix) if suffix else os.path.splitext(name)
        stem = os.fsencode(stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
        return f"{stem}.{self.id[:12]}{extension if len(os.fsencode(extension)) < 40 else ''}"

    def move(self, file: Path, folder: Path) -> None:
        target = folder / file.name
        with suppress(FileNotFoundError):  # a worker that overtook this one has moved it
            file.rename(folder / self.tagged(file.name) if os.path.lexists(target) else target)


class Folder:
    def __init__(self, root: Path) -> None:
        self.inbox, self.out, self.failed = root / "IN", root / "OUT", root / "FAILED"
        self._claimed = root / ".claimed"
        for folder in (self.inbox, self.out, self.failed, self._claimed):
            folder.mkdir(parents=True, exist_ok=True)

    def has_work(self) -> bool:
        return bool(self._waiting() or self.claims())

    def claims(self) -> list[Claim]:
        """In the order they were made."""
        found = filter(None, map(_CLAIM.fullmatch, sorted(os.listdir(self._claimed))))
        return [Claim(self._claimed / each[0], int(each[1]), int(each[2]), each[3]) for each in found]

    def claim_settled(self, seen: Sightings, now: float, settle: float) -> Sightings:
        """Claim the files that have stayed as they were for `settle` seconds. Returns what still waits.

        A file's own times are only compared with themselves: a copy may keep old ones, and clocks differ.
        """
        waiting: Sightings = {}
        settled = []
        for name, found in sorted(self._waiting().items(), key=lambda each: (each[1].st_mtime_ns, each[0])):
            state = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
            since = seen[name][1] if name in seen and seen[name][0] == state else now
            # An older file that is still settling keeps its place, but can't hold others up for long.
            if now - since >= (2 * settle + 1 if waiting and settle else settle):
                settled.append((name, found.st_size))
            else:
                waiting[name] = (state, since)
        if settled:
            self._claim(settled)
        return waiting

    def _claim(self, files: Sequence[tuple[str, int]]) -> None:
        first = max((claim.position for claim in self.claims()), default=0) + 1
        for position, (name, size) in enumerate(files, first):
            home = self._claimed / f"{position:012}-{size}-{uuid4().hex}"
            home.mkdir()
            try:
                (self.inbox / name).rename(home / name)
            except OSError as error:
                log.error("%r can't be taken from IN/: %s", name, error.strerror)
        # Else a power cut could bring a file back to IN/ after its rows were committed.
        for folder in (self._claimed, self.inbox):
            descriptor = os.open(folder, os.O_RDONLY)
            with suppress(OSError):  # not every network file system can
                os.fsync(descriptor)
            os.close(descriptor)

    def _waiting(self) -> dict[str, os.stat_result]:
        found = {}
        with os.scandir(self.inbox) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.is_file(follow_symlinks=False) and not _UNFINISHED.fullmatch(entry.name):
                        found[entry.name] = entry.stat(follow_symlinks=False)
        return found
