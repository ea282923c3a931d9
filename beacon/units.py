"""Durations and rates, as people write them."""

import re
from datetime import timedelta

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_NUMBER = r"\d+(?:\.\d+)?"


def parse_duration(value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    match = re.fullmatch(rf"({_NUMBER}) *([a-z]+)", str(value).strip().lower())
    if not match or match[2] not in _SECONDS:
        raise ValueError("write a duration with its unit, such as 500ms, 30s, 10m, 1h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


def per_second(value: object) -> float:
    match = re.fullmatch(rf"({_NUMBER}) */ *([a-z]+)", str(value).strip().lower())
    if not match or match[2] not in _SECONDS:
        raise ValueError("write a rate such as 100/s or 600/m")
    return float(match[1]) / _SECONDS[match[2]]
