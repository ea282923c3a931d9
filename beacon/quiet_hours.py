"""How long a delivery waits for its recipient to wake up."""

import logging
import re
from datetime import datetime, time, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from beacon.enums import Priority

log = logging.getLogger("beacon")

Window = tuple[int, int]
"""From and until, in seconds after midnight on the wall clock. It may cross midnight."""


def window(start: time | None, end: time | None) -> Window | None:
    return None if start is None or end is None else (_seconds(start), _seconds(end))


class QuietHours:
    def __init__(self, sleeping_start: time, sleeping_end: time, default_zone: ZoneInfo) -> None:
        self._sleeping = (_seconds(sleeping_start), _seconds(sleeping_end))
        self._default_zone = default_zone

    def held_until(
        self, priority: Priority, timezone: str | None, quiet: Window | None, now: float
    ) -> float | None:
        """When the wait ends, or None if the delivery may go now."""
        if priority is Priority.HIGH or not (quiet or timezone):
            return None
        zone = (timezone and _zone(timezone)) or self._default_zone
        if priority is Priority.LOW:
            return _end(quiet or self._sleeping, zone, int(now))
        if quiet is None:
            return None
        quiet_end, sleep_end = _end(quiet, zone, int(now)), _end(self._sleeping, zone, int(now))
        return min(quiet_end, sleep_end) if quiet_end and sleep_end else None


def _seconds(clock: time | datetime) -> int:
    return clock.hour * 3600 + clock.minute * 60 + clock.second


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo | None:
    """An IANA zone, or a fixed offset as `datetime.timezone` writes it: UTC+05:30."""
    try:
        if re.fullmatch(r"UTC[+-]\d\d:\d\d", name):
            return datetime.strptime(name, "UTC%z").tzinfo
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


@lru_cache(maxsize=1024)
def _zone(name: str) -> tzinfo | None:
    zone = find_zone(name)
    if zone is None:
        log.warning("unknown time zone %r: using default-timezone", name)
    return zone


def _inside(hours: Window, zone: tzinfo, moment: int) -> bool:
    start, end = hours
    return (_seconds(datetime.fromtimestamp(moment, zone)) - start) % 86400 < (end - start) % 86400


@lru_cache(maxsize=4096)
def _end(hours: Window, zone: tzinfo, now: int) -> int | None:
    if not _inside(hours, zone, now):
        return None
    midnight = datetime.fromtimestamp(now, zone).replace(hour=0, minute=0, second=0)
    for day in range(4):
        end = midnight + timedelta(days=day, seconds=hours[1])
        # When clocks change, this reading is skipped or repeated: it lies between its two folds.
        early, late = sorted(int(end.replace(fold=fold).timestamp()) for fold in (0, 1))
        for moment in range(early, late + 1, 60):
            if moment > now and not _inside(hours, zone, moment):
                return moment
    return None
