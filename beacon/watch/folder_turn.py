"""A worker's turn at the watched folder. Turns are taken one at a time, and each resumes the one before."""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from beacon.watch.engine import Engine, Progress
from beacon.watch.engine.item_file import ItemFile, cut_short
from beacon.watch.files.folder import Claim, Folder, Sightings
from beacon.watch.files.layout import UnreadableFile
from beacon.watch.files.report import write_report
from beacon.watch.rules.rows import Problem
from beacon.watch.store import turns

if TYPE_CHECKING:
    from beacon import Beacon

log = logging.getLogger("beacon")

_TURN_SECONDS = 15.0
_FILES_AT_ONCE = 2_000
_WORTH_A_BOOKMARK = 1 << 20

_engines: dict[int, tuple["Beacon", Engine]] = {}
"""By process, so that the index of subscriptions outlives a turn."""


class _TurnLost(Exception):
    """This worker stalled for so long that another took over."""


def watch_folder(beacon: "Beacon") -> None:
    """Claim complete files and apply them, for a bounded time. Returns at once if there is nothing to do."""
    if (root := beacon.settings.watch.folder) is None:
        return
    try:
        folder = Folder(root)
        if folder.has_work():
            with suppress(_TurnLost):
                _Turn(beacon, folder).take()
    except OSError as error:
        log.error("the watched folder is waiting: %s", error)


class _Turn:
    def __init__(self, beacon: "Beacon", folder: Folder) -> None:
        self._beacon, self._folder = beacon, folder
        self._holder, self._lease = uuid4().hex, beacon.settings.lease
        self._renewed = time.monotonic()
        self._until = self._renewed + min(_TURN_SECONDS, self._lease / 2)
        if _engines.get(os.getpid(), (None,))[0] is not beacon:
            _engines[os.getpid()] = beacon, Engine(beacon)
        self._engine = _engines[os.getpid()][1]

    def take(self) -> None:
        with self._beacon.database.transaction() as transaction:
            taken = turns.take_if_free(transaction, self._holder, self._lease)
        if not taken:
            return
        sightings, now = taken
        try:
            sightings = self._folder.claim_settled(sightings, now, self._beacon.settings.watch.settle)
            claims = self._folder.claims()
            for at in range(0, len(claims), _FILES_AT_ONCE):
                if not self._apply(claims[at : at + _FILES_AT_ONCE]):
                    break
        finally:
            self._hold(0, sightings)

    def _apply(self, claims: Sequence[Claim]) -> bool:
        """Returns whether all were finished, with time to spare."""
        files: dict[str, tuple[Claim, ItemFile]] = {}
        ended: list[Claim] = []
        for claim in claims:
            if files and time.monotonic() >= self._until:
                break
            if file := self._open(claim):
                files[claim.id] = claim, file
            else:
                ended.append(claim)

        def on_progress(file_id: str, progress: Progress) -> None:
            claim, file = files[file_id]
            file.advance(progress)
            if claim.size > _WORTH_A_BOOKMARK:
                claim.save_bookmark(file.bookmark)
            self._renew()

        if files:
            sources = [file.source for _, file in files.values()]
            self._engine.apply(sources, until=self._until, on_progress=on_progress)
        for file_id, progress in self._engine.results(list(files)).items():
            if progress.done:
                self._finish(*files[file_id], progress)
                ended.append(files[file_id][0])
        if ended:
            self._engine.forget(*(claim.id for claim in ended))
        for claim in ended:
            claim.release()
        return len(ended) == len(claims) and time.monotonic() < self._until

    def _open(self, claim: Claim) -> ItemFile | None:
        """None if the claim has no file to apply, which it no longer holds."""
        self._renew()
        if not (path := claim.file()):
            claim.release()  # now, so that a stalled worker can't still move a file into it
            path = claim.file()
        if not path:
            return None
        if not claim.is_as_claimed(path):
            listed = self._engine.problems(claim.id)
            self._fail(claim, path, [*listed, cut_short(self._engine.result(claim.id))])
            return None
        try:
            return ItemFile(claim.id, path, claim.bookmark(), self._renew)
        except UnreadableFile as error:
            self._fail(claim, path, [Problem(0, f"{error}. No row was applied")])
            return None

    def _finish(self, claim: Claim, file: ItemFile, progress: Progress) -> None:
        self._renew()
        file.changed = file.changed or not claim.is_as_claimed(file.path)
        problems = file.problems(self._engine, progress)
        if file.changed:
            return self._fail(claim, file.path, problems)
        if problems:
            self._report(claim, file.path, problems)
        claim.move(file.path, self._folder.out)
        log.info("applied %r: %d rows, %d matches", file.path.name, progress.rows, progress.matches)

    def _fail(self, claim: Claim, path: Path, problems: list[Problem]) -> None:
        self._report(claim, path, problems)
        claim.move(path, self._folder.failed)

    def _report(self, claim: Claim, path: Path, problems: list[Problem]) -> None:
        name = claim.tagged(path.name, ".report.csv")
        write_report(self._folder.failed / name, problems)
        log.warning("%r has problems: see %r in FAILED/", path.name, name)

    def _renew(self) -> None:
        if time.monotonic() - self._renewed > self._lease / 6:
            self._renewed = time.monotonic()
            if not self._hold(self._lease):
                raise _TurnLost

    def _hold(self, seconds: float, sightings: Sightings | None = None) -> bool:
        with self._beacon.database.transaction() as transaction:
            return turns.hold_if_held(transaction, self._holder, seconds, sightings)
