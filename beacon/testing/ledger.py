"""Stands where Beacon writes to the host's transaction, and keeps each write until its fate is known."""

from collections.abc import Sequence
from contextlib import ExitStack
from threading import Lock
from typing import Any, NamedTuple

from msgspec import json

from beacon import outbox
from beacon.outbox import OutboxRow
from beacon.testing.fates import Ask, Fate, Fates, owner


class Write(NamedTuple):
    statement: str
    argument: str
    rows: list[OutboxRow]
    """Empty for a cancellation."""
    owner: object
    ask: Ask


class Ledger:
    def __init__(self, cleanup: ExitStack) -> None:
        self.open: list[Write] = []
        self.keys: dict[str, None] = {}
        """Those that were committed, in order."""
        self.rolled_back: list[str] = []
        self.never_commit: list[object] = []
        self._fates = Fates(cleanup)
        self._lock = Lock()

    def execute(self, holder: Any, statement: str, argument: str) -> Sequence[Sequence[Any]]:
        return self._add(holder, statement, argument, self._fates.follow(holder))

    async def execute_async(self, holder: Any, statement: str, argument: str) -> Sequence[Sequence[Any]]:
        return self._add(holder, statement, argument, await self._fates.follow_async(holder))

    def take_committed(self) -> list[Write]:
        with self._lock:
            fates = [(write, write.ask()) for write in self.open]
            self.open, committed = [], []
            for write, fate in fates:
                if fate is Fate.ROLLED_BACK:
                    self.rolled_back += [row.key for row in write.rows]
                elif fate is Fate.OPEN and write.owner not in self.never_commit:
                    self.open.append(write)
                else:
                    committed.append(write)
                    self.keys.update((row.key, None) for row in write.rows)
            return committed

    def _add(self, holder: Any, statement: str, argument: str, ask: Ask) -> list[tuple[bool]]:
        rows = json.decode(argument, type=list[OutboxRow]) if statement == outbox.INSERT else []
        write = Write(statement, argument, rows, owner(holder), ask)
        with self._lock:
            twins = self._visible_twins(write)
            self.open.append(write)
        return [(row.repeated or row.key in self.keys or row.key in twins,) for row in rows]

    def _visible_twins(self, new: Write) -> set[str]:
        keys, found = {row.key for row in new.rows}, set()
        for write in self.open:
            if twins := keys.intersection(row.key for row in write.rows):
                fate = write.ask()
                if fate is Fate.COMMITTED or (fate is Fate.OPEN and write.owner is new.owner):
                    found |= twins
        return found
