"""Reading an attribute's text as an amount or a date. Values are stored as typed; this is only for comparing."""

import re
from datetime import date
from decimal import Decimal
from typing import NamedTuple
from unicodedata import normalize

_SYMBOLS = {"$": "usd", "us$": "usd", "€": "eur", "£": "gbp", "₦": "ngn", "₹": "inr"}
_UNIT = r"[^\d\s.,+\-\u2212()'\u2019#!?<>]{1,12}"
_AMOUNT = re.compile(
    rf"([-+\u2212]?)\s*(?:({_UNIT})\s*)?([-+\u2212]?)([0-9.,](?:[0-9.,'\u2019\s]{{0,48}}[0-9])?)\s*({_UNIT})?"
)
_GROUPED = r"[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+"
_DOT_DECIMAL = re.compile(
    rf"(?:{_GROUPED.format('[, ]')}|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}|[0-9]*)(?:\.[0-9]+)?"
)
_COMMA_DECIMAL = re.compile(rf"(?:{_GROUPED.format('[. ]')}|[0-9]*)(?:,[0-9]+)?")
_EXPONENT = re.compile(r"[-+]?[0-9](?:\.[0-9]{1,30})?[eE][-+]?[0-9]{1,2}")
# Not NFKC, which would read 10² as 102.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ONE_DOT_GROUP = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_TIME = r"(?:[T\s,]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:[ap]m|z|[-+]\d\d:?\d\d)?)?"
_DAY, _MONTH, _GAP = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?|[a-z]{3,9})", r"[-/.,\s]+"
_DATES = [
    re.compile(pattern + _TIME, re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_DAY}{_GAP}{_MONTH}{_GAP}(?P<year>\d{{4}}|\d\d)",
        rf"(?P<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}",
        rf"(?P<month>[a-z]{{3,9}}){_GAP}{_DAY}{_GAP}(?P<year>\d{{4}})",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
]


class Unreadable(ValueError):
    """The text says why, without quoting the value."""


class Amount(NamedTuple):
    number: Decimal
    unit: str
    """In lower case, with a currency's symbol as its code; empty if there is none."""


def fold(text: str) -> str:
    """How attribute names and string filters are compared: whatever the case, width or spelling of accents."""
    return _plain(text).casefold()


def fold_all(texts: list[str]) -> list[str]:
    return list(map(str.lower, map(str.strip, texts)) if "".join(texts).isascii() else map(fold, texts))


def _plain(text: str) -> str:
    return (text if text.isascii() else normalize("NFKC", text)).strip()


def amount(text: str) -> Amount:
    """`10 USD`, `$10`, `1,299.00`, `1.299,00` or `10,50`. A comma before three digits groups thousands."""
    text = text.strip()
    if _EXPONENT.fullmatch(text):
        return Amount(Decimal(text), "")
    match = _AMOUNT.fullmatch(text if text.isascii() else text.translate(_FULL_WIDTH))
    if not match or (match[1] and match[3]):
        raise Unreadable("not a number")
    if match[2] and match[5] and match[5].lower() in ("k", "m", "bn"):
        raise Unreadable("abbreviated: write the number in full")
    unit = fold(match[5] or match[2] or "")
    unit = _SYMBOLS.get(unit, unit)
    digits = re.sub(r"['\u2019\s]", " ", match[4])
    if unit == "eur" and _ONE_DOT_GROUP.fullmatch(digits):
        raise Unreadable("ambiguous, since the dot may group thousands: write it as 1299 or 1.299,00")
    if _DOT_DECIMAL.fullmatch(digits):
        digits = digits.replace(",", "")
    elif _COMMA_DECIMAL.fullmatch(digits):
        digits = digits.replace(".", "").replace(",", ".")
    else:
        raise Unreadable("not a number")
    sign = "-" if (match[1] or match[3]) in ("-", "\u2212") else ""
    return Amount(Decimal(sign + digits.replace(" ", "")), unit)


def day(text: str) -> date:
    """Day first (`20-09-2011`, `20/9/11`, `20 Sep 2011`), ISO, or `Sep 20, 2011`. A time of day is ignored."""
    for pattern in _DATES:
        if match := pattern.fullmatch(_plain(text)):
            year = int(match["year"])
            if len(match["year"]) == 2:
                year += 1900 if year >= 69 else 2000
            month = (
                int(match["month"]) if match["month"].isdigit() else _MONTHS.get(match["month"].lower(), 0)
            )
            try:
                return date(year, month, int(match["day"]))
            except ValueError:
                raise Unreadable("no such date: the day comes first, as in 20-09-2011") from None
    raise Unreadable("not a date: write 20-09-2011 or 2011-09-20")
