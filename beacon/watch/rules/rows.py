"""What passes between the reader of files and the engine."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_NAME = 255
"""Characters in an item's id or an attribute's name, in a row or in a subscription."""
MAX_VALUE = 10_000
QUOTED_LENGTH = 200

Items = dict[str, dict[str, str]]
"""The attributes of each, by its id."""


class Problem(NamedTuple):
    line: int
    reason: str
    row: str = ""
    """As it stood in the file, cut to QUOTED_LENGTH."""


class Rows(NamedTuple):
    """A run of a file's good rows, as columns of one length. Each field is trimmed, and holds no NUL."""

    lines: Sequence[int]
    items: list[str]
    names: list[str]
    """As typed; they are compared folded."""
    values: list[str]
    problems: list[Problem]
    """The bad rows of the same run."""
    bytes_read: int
    """From the start of the file, for showing progress."""
