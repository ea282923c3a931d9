"""Reports of what went wrong with a file, for whoever dropped it."""

import csv
from collections.abc import Iterable
from pathlib import Path

from beacon.watch.rules.rows import Problem

_FORMULA_SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"


def write_report(path: Path, problems: Iterable[Problem]) -> None:
    """A CSV file that appears whole. A problem at line 0 is about the file, not a row."""
    draft = path.with_name(f".{path.name}")
    with draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(("line", "reason", "row"))
        writer.writerows((line or "", _inert(reason), _inert(row)) for line, reason, row in problems)
    draft.replace(path)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _inert(text: str) -> str:
    """A spreadsheet that splits on semicolons ignores these quotes, so each part must be safe on its own."""
    parts = printable(text).split(";")
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(tuple(_FORMULA_SIGNS)) else part for part in parts
    )
