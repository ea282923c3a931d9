"""Taking files through the engine: surveying them, resuming them, and gathering what went wrong."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from beacon.watch.engine import Engine, Progress, Source
from beacon.watch.files.layout import Layout, UnreadableFile, survey
from beacon.watch.files.reading import read_rows
from beacon.watch.rules.rows import Problem, Rows

CHANGED = "the file changed after it was taken up: write it under a .tmp name, and rename it when complete"


class ItemFile:
    """A file known to be readable; making one raises UnreadableFile otherwise."""

    def __init__(
        self,
        id: str,
        path: Path,
        bookmark: Layout | None = None,
        on_block: Callable[[], object] = lambda: None,
    ) -> None:
        self.id, self.path, self._on_block = id, path, on_block
        self.changed = False
        """Whether reading stopped at bytes that the survey had not seen."""
        self._top = None if bookmark else self._survey()
        self.bookmark = bookmark or self._start()
        """A place that no unapplied row comes before."""
        self._read_ahead: deque[Layout] = deque()

    @property
    def source(self) -> Source:
        return Source(self.id, self._read)

    def advance(self, progress: Progress) -> None:
        while self._read_ahead and self._read_ahead[0].line <= progress.line + 1:
            self.bookmark = self._read_ahead.popleft()

    def problems(self, engine: Engine, progress: Progress) -> list[Problem]:
        problems = engine.problems(self.id) if progress.problems else []
        if progress.unlisted:
            problems.append(Problem(0, f"{progress.unlisted:,} more problems are not listed"))
        return [*problems, cut_short(progress)] if self.changed else problems

    def _start(self) -> Layout:
        self._top = self._top or self._survey()
        return self._top

    def _survey(self) -> Layout:
        try:
            return survey(self.path, self._on_block)
        except PermissionError:
            raise UnreadableFile("Beacon has no permission to read the file") from None

    def _read(self, size: int, applied_line: int) -> Iterator[Rows]:
        self._read_ahead.clear()
        try:
            start = self.bookmark if self.bookmark.line <= applied_line + 1 else self._start()
            for rows, after in read_rows(self.path, start, size):
                self._read_ahead.append(after)
                yield rows
        except (UnicodeDecodeError, UnreadableFile):
            self.changed = True


def cut_short(progress: Progress) -> Problem:
    applied = f"Its rows up to line {progress.line:,} were" if progress.line else "No row was"
    return Problem(0, f"{CHANGED}. {applied} applied")
