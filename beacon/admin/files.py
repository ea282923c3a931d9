"""What is in the watched folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from heapq import nlargest
from itertools import islice
from pathlib import Path
from typing import Literal

from beacon.monitoring import WatchedFile
from beacon.store.database import Database
from beacon.watch.files.folder import Folder
from beacon.watch.files.report import printable
from beacon.watch.store import progress as progress_store

_MOST_READ = 10_000


def files(database: Database, root: Path | None, limit: int) -> list[WatchedFile]:
    if root is None or not (root / "IN").is_dir():
        return []
    folder = Folder(root)
    claims = folder.claims()[:limit]
    with database.transaction() as transaction:
        progress = progress_store.progress(transaction, [claim.id for claim in claims])
    found = [
        WatchedFile(name, "applying", size, at, progress[claim.id].rows)
        for claim in claims
        for name, size, at in _latest(claim.home, 1)
    ]
    places: dict[Literal["waiting", "failed", "done"], Path]
    places = {"waiting": folder.inbox, "failed": folder.failed, "done": folder.out}
    for state, place in places.items():
        for name, size, at in _latest(place, limit):
            report = state == "failed" and name.endswith(".report.csv")
            found.append(WatchedFile(name, "report" if report else state, size, at))
    return found


def _latest(folder: Path, limit: int) -> list[tuple[str, int, datetime]]:
    latest = nlargest(limit, islice(_entries(folder), _MOST_READ))
    return [(printable(name), size, datetime.fromtimestamp(at, UTC)) for at, name, size in latest]


def _entries(folder: Path) -> Iterator[tuple[float, str, int]]:
    """A worker may move a file, or remove a claim's folder, at any moment."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_file(follow_symlinks=False) and not entry.name.startswith("."):
                    found = entry.stat(follow_symlinks=False)
                    yield found.st_mtime, entry.name, found.st_size
