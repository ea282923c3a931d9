"""Streaming a file's rows. Clean runs are cut in bulk; only a run with something odd goes line by line."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from beacon.watch.files.layout import Layout
from beacon.watch.files.lines import BadRow, Lines, split
from beacon.watch.rules.rows import MAX_NAME, MAX_VALUE, QUOTED_LENGTH, Problem, Rows

_PIECE = 32_768
"""Characters cut at once: few enough to stay in the processor's cache, and to keep an odd line's cost low."""
_MAX_RUN_BYTES = 8 << 20
_REFORMATTED_ID = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+|\d{1,3}(?:[,\u00a0\u202f]\d{3})+|\d{4,}\.0+")
_NUMBER_MARKS = "+.,\u00a0\u202f"

Columns = tuple[list[str], list[str], list[str]]


def read_rows(path: Path, layout: Layout, size: int) -> Iterator[tuple[Rows, Layout]]:
    """Runs of about `size` rows, each with the layout with which reading resumes after it."""
    with path.open("rb") as file:
        lines = Lines(file, layout.encoding, layout.offset)
        run = _Run(layout.line, lines.offset)
        while text := lines.take(min(_PIECE, 16 * (size - run.length))):
            if columns := _cut_in_bulk(text, layout.separator):
                run.extend(columns)
            else:
                _cut_by_line(text, layout.separator, lines, run)
            if run.length >= size or lines.offset - run.offset >= _MAX_RUN_BYTES:
                yield run.rows(lines.offset), layout._replace(offset=lines.offset, line=run.line)
                run = _Run(run.line, lines.offset)
        if run.length:
            yield run.rows(lines.offset), layout._replace(offset=lines.offset, line=run.line)


class _Run:
    def __init__(self, line: int, offset: int) -> None:
        self.line, self.offset = line, offset
        self.numbers: list[int] = []
        self.columns: Columns = ([], [], [])
        self.problems: list[Problem] = []

    @property
    def length(self) -> int:
        return len(self.numbers) + len(self.problems)

    def extend(self, columns: Columns) -> None:
        for column, more in zip(self.columns, columns, strict=True):
            column += more
        self.numbers += range(self.line, self.line + len(columns[0]))
        self.line += len(columns[0])

    def rows(self, offset: int) -> Rows:
        return Rows(self.numbers, *self.columns, self.problems, offset)


def _cut_in_bulk(text: str, separator: str) -> Columns | None:
    """The columns, if every line is a good row. It must agree with `_cut_by_line`."""
    if "\0" in text:
        return None
    count = text.count("\n")
    fields = _fields(text, separator)
    if len(fields) != 4 * count or fields[3::4].count("\n") != count:
        return None
    if _may_have_long_line(text) and (
        max(map(len, fields[0::4] + fields[1::4])) > MAX_NAME or max(map(len, fields[2::4])) > MAX_VALUE
    ):
        return None
    items, names, values = (list(map(str.strip, fields[column::4])) for column in range(3))
    if not (all(items) and all(names)):
        return None
    if any(map("".join(items).__contains__, _NUMBER_MARKS)) and any(map(_REFORMATTED_ID.fullmatch, items)):
        return None
    return items, names, values


def _fields(text: str, separator: str) -> list[str]:
    """With a line break as a field after each line's own. Empty if a quote is anything but a whole field's."""
    parts = f"\0{text}".split('"')
    outside = parts[::2]
    outline = '"'.join(outside).replace(separator, "\0").replace("\n", "\0\n\0")  # a " for each quoted part
    if len(parts) > 1:
        doubled, tight = outside.count(""), outline.replace(" ", "")
        if len(parts) % 2 == 0 or not tight.count('\0"') == tight.count('"\0') == len(parts) // 2 - doubled:
            return []
        parts[::2] = [each or '"' for each in outline.split('"')]
        outline = "".join(parts)
    return outline[1:-1].split("\0")


def _may_have_long_line(text: str) -> bool:
    """Quicker than measuring each field: a line past MAX_NAME covers a whole stretch of half that length."""
    half = MAX_NAME // 2
    return any(text.find("\n", at, at + half) < 0 for at in range(0, len(text), half))


def _cut_by_line(text: str, separator: str, source: Lines, run: _Run) -> None:
    lines = text[:-1].split("\n")
    items, names, values = run.columns
    at = 0
    while at < len(lines):
        line, taken = lines[at], 0
        try:
            following = chain(map(lines.__getitem__, range(at + 1, len(lines))), source.peek())
            fields, spanned = split(line, separator, following)
            if spanned and (len(fields) < 3 or any(fields[3:]) or "\n" in fields[0] + fields[1]):
                raise BadRow("a quote is opened and not closed on its line, and what follows makes no row")
            taken = spanned
            if any(fields):
                _check(fields)
                run.numbers.append(run.line + at)
                items.append(fields[0])
                names.append(fields[1])
                values.append(fields[2])
        except BadRow as error:
            run.problems.append(
                Problem(run.line + at, str(error), line[:QUOTED_LENGTH].replace("\0", "\ufffd"))
            )
        at += 1 + taken
    for _ in range(at - len(lines)):
        source.take()
    run.line += at


def _check(fields: list[str]) -> None:
    if len(fields) < 3:
        raise BadRow(f"only {len(fields)} of the 3 fields item, attribute and value")
    if any(fields[3:]):
        raise BadRow(f"{len(fields)} fields instead of 3: put quotes around a value that holds the separator")
    item, name, value = fields[:3]
    if not item or not name:
        raise BadRow(f"the {'attribute name' if item else 'item id'} is empty")
    if len(item) > MAX_NAME or len(name) > MAX_NAME:
        raise BadRow(f"the item id or attribute name is longer than {MAX_NAME} characters")
    if len(value) > MAX_VALUE:
        raise BadRow(f"the value is longer than {MAX_VALUE:,} characters")
    if "\0" in item or "\0" in name or "\0" in value:
        raise BadRow("the row holds a NUL character")
    if _REFORMATTED_ID.fullmatch(item):
        raise BadRow("a spreadsheet has rewritten the item id as a number: format that column as text")
