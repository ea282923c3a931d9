"""Files as one stream of rows, from where each had got to."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

from beacon.watch.rules.rows import Rows
from beacon.watch.store.progress import Progress

_NO_ROWS = Rows((), [], [], [], [], 0)


class Source(NamedTuple):
    id: str
    read: Callable[[int, int], Iterator[Rows]]
    """`read(size, line)` gives runs in order of line. It may leave out the rows up to `line`, which are applied."""


class Piece(NamedTuple):
    """A run of one file's rows, or part of one."""

    file_id: str
    rows: Rows
    line: int
    """The last one, good or bad."""
    ends_file: bool = False


class Feed:
    def __init__(self, files: Sequence[Source], progress: Mapping[str, Progress], size: int) -> None:
        self._pieces = _pieces(files, progress, size)
        self._rest: Piece | None = None

    def take(self, count: int) -> list[Piece]:
        """About `count` rows, from as many files as that takes. Nothing once all have ended."""
        taken: list[Piece] = []
        while piece := self._rest or next(self._pieces, None):
            self._rest = None
            if count <= 0 and not piece.ends_file:
                self._rest = piece
                break
            if len(piece.rows.lines) > count > 0:
                line = piece.rows.lines[count - 1]
                head, tail = _split(piece.rows, line)
                self._rest = piece._replace(rows=tail)
                return [*taken, Piece(piece.file_id, head, line)]
            taken.append(piece)
            count -= max(1, len(piece.rows.lines) + len(piece.rows.problems))
        return taken

    def close(self) -> None:
        self._pieces.close()


def joined(pieces: Sequence[Piece]) -> Rows:
    """Their good rows as one run, so that small files are matched together. Its lines are numbered from 0."""
    items: list[str] = []
    names: list[str] = []
    values: list[str] = []
    for piece in pieces:
        items += piece.rows.items
        names += piece.rows.names
        values += piece.rows.values
    return Rows(range(len(items)), items, names, values, [], 0)


def _pieces(
    files: Sequence[Source], progress: Mapping[str, Progress], size: int
) -> Generator[Piece, None, None]:
    for file in files:
        if progress[file.id].done:
            continue
        line = progress[file.id].line
        for rows in file.read(size, line):
            last = max([*rows.lines[-1:], *(problem.line for problem in rows.problems)], default=0)
            if last > line:
                yield Piece(file.id, _split(rows, line)[1], last)
                line = last
        yield Piece(file.id, _NO_ROWS, line, ends_file=True)


def _split(rows: Rows, line: int) -> tuple[Rows, Rows]:
    """The rows up to `line`, and those after it."""
    at = bisect_right(rows.lines, line)
    before = [problem for problem in rows.problems if problem.line <= line]
    if not at and not before:
        return _NO_ROWS, rows
    after = [problem for problem in rows.problems if problem.line > line]
    return (
        Rows(rows.lines[:at], rows.items[:at], rows.names[:at], rows.values[:at], before, 0),
        Rows(rows.lines[at:], rows.items[at:], rows.names[at:], rows.values[at:], after, rows.bytes_read),
    )
