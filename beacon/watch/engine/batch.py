"""The work of one transaction, while it is gathered in memory."""

import time
from bisect import bisect_left
from copy import copy
from itertools import filterfalse
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from beacon.watch.engine.feed import Piece
from beacon.watch.rules.applied import Applied, Match
from beacon.watch.rules.rows import Items, Problem
from beacon.watch.store import items as item_store
from beacon.watch.store.items import Writes
from beacon.watch.store.progress import Progress

_OnLine = TypeVar("_OnLine", Match, Problem)


class Limits(NamedTuple):
    """They bound memory and the wait for a commit, and never change the outcome."""

    run: int = 8_000
    """Rows that are read, and whose items are loaded, at once."""
    rows: int = 60_000
    """In a batch, unless its items keep coming up again."""
    items: int = 250_000
    characters: int = 64 << 20
    """Read from files and loaded from items, for a batch."""
    matches: int = 20_000
    seconds: float = 5.0
    problems: int = 10_000
    """Kept for a file, of bad rows and of bad values each."""
    frozen_seconds: float = 10.0


class Sealed(NamedTuple):
    """A batch as it is written. It shares nothing that later rows change."""

    items: Writes
    matches: dict[str, list[Match]]
    problems: dict[str, list[Problem]]
    progress: dict[str, Progress]


class Batch:
    def __init__(self, limits: Limits, unwritten: Items | None = None) -> None:
        self.unwritten = unwritten or {}
        """The items of the batch before, which may not have committed yet."""
        self.items: Items = {}
        """Every item that the batch's rows name, as it now stands."""
        self.progress: dict[str, Progress] = {}
        self.existing: set[str] = set()
        """Those that an earlier batch has stored."""
        self.changed: set[str] = set()
        self.rows = self.characters = self.match_count = 0
        self.scattered = False
        """Whether the latest rows came back to many of the batch's items, as those of a shuffled file do."""
        self._limits = limits
        self._matches: dict[str, list[Match]] = {}
        self._problems: dict[str, list[Problem]] = {}
        self._started = time.monotonic()

    def add(self, pieces: list[Piece], applied: Applied, progress: dict[str, Progress]) -> None:
        """Share out among the pieces' files what came of applying them, `joined`."""
        self.changed.update(applied.changed)
        start = 0
        for file_id, rows, line, ends_file in pieces:
            file = self.progress[file_id] = progress[file_id]
            end = start + len(rows.lines)
            matches = [
                replace(each, line=rows.lines[each.line - start])
                for each in _between(applied.matches, start, end)
            ]
            bad_values = [
                each._replace(line=rows.lines[each.line - start])
                for each in _between(applied.problems, start, end)
            ]
            self._add_matches(file_id, matches)
            self._add_problems(file_id, rows.problems, bad_values)
            self.rows += len(rows.lines) + len(rows.problems)
            self.characters += max(0, rows.bytes_read - file.bytes_read)
            file.rows += len(rows.lines)
            file.line, file.bytes_read, file.done = line, max(file.bytes_read, rows.bytes_read), ends_file
            start = end

    def _add_matches(self, file_id: str, matches: list[Match]) -> None:
        if matches:
            self._matches.setdefault(file_id, []).extend(matches)
            self.progress[file_id].matches += len(matches)
            self.match_count += len(matches)

    def _add_problems(self, file_id: str, bad_rows: list[Problem], bad_values: list[Problem]) -> None:
        progress = self.progress[file_id]
        for problems, earlier in ((bad_rows, progress.bad_rows), (bad_values, progress.bad_values)):
            if kept := sorted(problems)[: max(0, self._limits.problems - earlier)]:
                self._problems.setdefault(file_id, []).extend(kept)
            progress.unlisted += len(problems) - len(kept)
        progress.bad_rows += len(bad_rows)
        progress.bad_values += len(bad_values)

    @property
    def full(self) -> bool:
        """A scattered batch stays open for longer, to write each item once instead of once a row."""
        limits = self._limits
        return (
            (self.rows >= limits.rows and not self.scattered)
            or len(self.items) >= limits.items
            or self.characters >= limits.characters
            or self.match_count >= limits.matches
            or time.monotonic() - self._started >= limits.seconds
        )

    def seal(self) -> Sealed:
        changed = list(filter(self.changed.__contains__, self.items))  # as they lie in memory, for speed
        new = list(filterfalse(self.existing.__contains__, changed))
        writes = item_store.encode(self.items, new, list(filter(self.existing.__contains__, changed)))
        progress = {id: copy(each) for id, each in self.progress.items()}
        return Sealed(writes, self._matches, self._problems, progress)


def _between(found: list[_OnLine], start: int, end: int) -> list[_OnLine]:
    line = attrgetter("line")
    return found[bisect_left(found, start, key=line) : bisect_left(found, end, key=line)]
