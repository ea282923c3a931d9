"""Cutting a file's text into lines, and lines into fields."""

import io
import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import BinaryIO

MAX_LINE = 32_768
"""Room for the longest row with every character of it a doubled quote."""
_PIECE = 2 * MAX_LINE


class BadRow(ValueError):
    """The text says why."""


class Lines:
    """Whole lines, ending in LF, and the exact offset after them. Memory is flat: a huge line is cut short."""

    def __init__(self, file: BinaryIO, encoding: str, offset: int = 0) -> None:
        file.seek(offset)
        self.offset = offset
        self._encoding = encoding
        self._text = io.TextIOWrapper(file, encoding, newline="")
        self._ahead: deque[tuple[str, int]] = deque()

    def take(self, characters: int = 0) -> str:
        """About this many characters, and at least a line. Empty at the end of the file."""
        if self._ahead and not characters:
            pieces = [self._ahead.popleft()]
        else:
            pieces = [*self._ahead, self._read(characters)]
            self._ahead.clear()
        self.offset += sum(size for _, size in pieces)
        return "".join(text for text, _ in pieces)

    def peek(self) -> Iterator[str]:
        """The coming lines without their ends, left in place."""
        yield from (text[:-1] for text, _ in self._ahead)
        while (line := self._read(0))[0]:
            self._ahead.append(line)
            yield line[0][:-1]

    def _read(self, characters: int) -> tuple[str, int]:
        text = self._text.read(characters)
        rest = self._text.readline(_PIECE)
        text += rest
        size = len(text.encode(self._encoding))
        while len(rest) == _PIECE and rest[-1] not in "\r\n":
            rest = self._text.readline(_PIECE)
            size += len(rest.encode(self._encoding))
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if text and text[-1] != "\n":
            text += "\n"
        return text.replace("\ufeff", ""), size


def split(line: str, separator: str, following: Iterator[str]) -> tuple[list[str], int]:
    """A row's trimmed fields, and how many of the `following` lines its quotes take in."""
    if len(line) > MAX_LINE:
        raise BadRow(f"the line is longer than {MAX_LINE:,} characters")
    taken = 0
    if '"' not in line:
        fields = line.split(separator)
    else:
        fields, at, pattern = [], 0, _field(separator)
        while at <= len(line):
            if match := pattern.match(line, at):
                fields.append(match[2] if match[1] is None else match[1].replace('""', '"'))
                at = match.end() + 1
                continue
            for more in following:
                taken += 1
                line += "\n" + more
                if len(line) > MAX_LINE or _is_sibling(more, fields, separator):
                    raise BadRow(_OPEN_QUOTE)
                if '"' in more.replace('""', ""):
                    break
            else:
                raise BadRow(_OPEN_QUOTE)
            if not pattern.match(line, at):
                raise BadRow(_OPEN_QUOTE)
    if "\0" in line:  # fixed-width exports pad with it
        fields = [field.strip().strip("\0") for field in fields]
    return [field.strip() for field in fields], taken


_OPEN_QUOTE = 'a quote is opened and not closed: inside quotes, write a quote as ""'


@cache
def _field(separator: str) -> re.Pattern[str]:
    """A quoted field, or a bare one, in which quotes are text: `12" single`, `"Weird Al" Yankovic`."""
    bare = rf'(?:(?! *")| *"[^"{separator}\n]++"(?!"))[^{separator}\n]*+'
    return re.compile(rf'(?: *"((?:[^"]++|"")*+)" *+(?={separator}|\Z)|({bare}))(?={separator}|\Z)')


def _is_sibling(line: str, fields: list[str], separator: str) -> bool:
    """Whether a line inside quotes is a row of the same item or attribute, which shows the quote to be stray."""
    parts = line.split(separator, 2)
    return len(parts) == 3 and any(a.strip() == b.strip() for a, b in zip(parts[:2], fields, strict=False))
