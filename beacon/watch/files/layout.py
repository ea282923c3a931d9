"""Settling how a file is written, and whether it can be read at all, before any row is applied."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from beacon.errors import BeaconError
from beacon.watch.files.lines import BadRow, Lines, split

_BLOCK = 1 << 20
_HEAD_LINES = 100
_SEPARATORS = ",;\t|"
_SAVE = "save it as CSV in UTF-8"
_OTHER_FORMATS = {
    "an .xlsx workbook or a zip archive": re.compile(rb"PK\x03\x04|PK\x05\x06"),
    "an .xls workbook": re.compile(rb"\xd0\xcf\x11\xe0"),
    "compressed": re.compile(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf"),
    "a PDF": re.compile(rb"%PDF-"),
    "JSON": re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"'),
    "HTML or XML": re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)"),
}
_CONTROLS = re.compile(r"[\x01-\x08\x0e-\x19]|(?<!\0)\0(?=[^\0\n])")
# The first bytes past ASCII, in fours so that they end on a whole character in any of the encodings.
_TELLING_BYTES = re.compile(rb"(?s)[\x80-\xff](?:....)*?..[\0-\x7f]")
_HEADINGS = (
    re.compile(r"(item|product|article)(id|no|number|code|name)?|id|sku|isbn"),
    re.compile(r"(attribute|attr|property|field)(name|key)?|name|key"),
    re.compile(r"(attribute|attr|property|field|new)?val(ue)?"),
)
_ID_HEADING = re.compile(r"(item|product)?id|sku|isbn")


class UnreadableFile(BeaconError):
    """No row of the file can be trusted. The text says why."""


class Layout(NamedTuple):
    encoding: str
    separator: str
    offset: int
    """Where the rows start, below any title and header."""
    line: int
    """The number of the line there."""


def survey(path: Path, on_block: Callable[[], object] = lambda: None) -> Layout:
    """Reads the whole file once, calling `on_block` as it goes. Raises UnreadableFile, or OSError."""
    with path.open("rb") as file:
        start = file.read(256)
        for name, signature in _OTHER_FORMATS.items():
            if signature.match(start):
                raise UnreadableFile(f"the file is {name}: {_SAVE}")
        encoding = _encoding(file, on_block)
        lines = Lines(file, encoding)
        head = list(islice(lines.peek(), _HEAD_LINES))
        text = "\n".join(head)
        if not text.strip():
            if any(line.strip() for line in iter(lambda: lines.take(_BLOCK), "")):
                raise UnreadableFile(f"the first {_HEAD_LINES} lines are empty: remove them")
            raise UnreadableFile("the file is empty")
        if len(_CONTROLS.findall(text)) > max(2, len(text) // 50):
            raise UnreadableFile(f"the file is binary, or UTF-16 without a byte-order mark: {_SAVE}")
        separator, rows = _separator(head)
        above = _lines_above_rows(head, rows)
        for _ in range(above):
            lines.take()
        return Layout(encoding, separator, lines.offset, above + 1)


def _encoding(file: BinaryIO, on_block: Callable[[], object]) -> str:
    """The first character past ASCII tells the encoding, and the rest of the file must keep to it."""
    file.seek(0)
    while (block := file.read(_BLOCK)).isascii():
        if not block:
            return "utf-8"
        on_block()
    from bs4.dammit import UnicodeDammit

    block += file.read(4096)
    sample = match[0] if (match := _TELLING_BYTES.search(block + b"    ")) else block
    encoding = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"]).original_encoding or ""
    if not encoding.startswith(("utf-", "cp1252")):
        raise UnreadableFile(f"the file is binary, or not in UTF-8, UTF-16 or Windows-1252: {_SAVE}")
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        while block:
            decoder.decode(block)
            block = file.read(_BLOCK)
            on_block()
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        byte = file.tell() - len(error.object) + error.start + 1
        raise UnreadableFile(
            f"the file is binary, damaged or in two encodings, since byte {byte:,} is not {encoding}: {_SAVE}"
        ) from None
    return encoding


def _separator(head: list[str]) -> tuple[str, list[list[str]]]:
    """The separator that makes the most rows of three fields, and the head's lines as cut by it."""
    best, choice = 0, None
    for separator in _SEPARATORS:
        if any(separator in line for line in head):
            rows = [_fields(head, number, separator) for number in range(len(head))]
            # `1;price;1,299,000` has three fields either way, but an id seldom holds a separator.
            score = sum(
                1 + set(_SEPARATORS).isdisjoint(row[0]) for row in rows if len(row) >= 3 and not any(row[3:])
            )
            if score > best:
                best, choice = score, (separator, rows)
    if not choice:
        raise UnreadableFile(
            f"none of the first {_HEAD_LINES} lines has the three fields item, attribute and value, separated "
            "by commas, semicolons or tabs; a value that holds the separator goes in quotes"
        )
    return choice


def _fields(head: list[str], number: int, separator: str) -> list[str]:
    with suppress(BadRow):
        return split(head[number], separator, islice(head, number + 1, None))[0]
    return ["?", "?"]


def _lines_above_rows(head: list[str], rows: list[list[str]]) -> int:
    """A header and all above it are passed over. With no header, only titles are: the rest is reported."""
    first = next(
        number
        for number, row in enumerate(rows)
        if (len(row) >= 3 and all(row[:2])) or number == len(rows) - 1
    )
    words = [re.sub(r"[\W_]", "", field.lower()) for field in rows[first]]
    if len(words) >= 3:
        if all(heading.fullmatch(word) for heading, word in zip(_HEADINGS, words, strict=False)):
            return first + 1
        if all(any(map(heading.fullmatch, words)) for heading in _HEADINGS) or (
            _ID_HEADING.fullmatch(words[0]) and words[2].isalpha()
        ):
            raise UnreadableFile(
                f"line {first + 1} is a header, but its columns are not item, attribute and value, in that order"
            )
    for number in range(first):
        is_title = not any(rows[number][1:]) and not re.search(r"[,;\t|].*[,;\t|]", rows[number][0])
        if not is_title and not head[number].lower().startswith("sep="):
            return number
    return first
