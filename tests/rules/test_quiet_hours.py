from datetime import UTC, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beacon import Priority
from beacon.quiet_hours import QuietHours, window
from tests.rules import seeded

SLEEP = (time(23), time(7))
RULE = QuietHours(*SLEEP, ZoneInfo("UTC"))
# Moments at which clocks change: by an hour, by half an hour, at midnight, and not at all.
CHANGES = [
    ("America/New_York", "2025-03-09T07:00Z"),
    ("America/New_York", "2025-11-02T06:00Z"),
    ("Australia/Lord_Howe", "2025-04-05T15:00Z"),
    ("Australia/Lord_Howe", "2025-10-04T15:30Z"),
    ("America/Santiago", "2025-04-06T03:00Z"),
    ("America/Santiago", "2025-09-07T04:00Z"),
    ("Asia/Kathmandu", "2025-06-01T00:00Z"),
]
clock_times = st.builds(time, st.integers(0, 3) | st.integers(0, 23), st.sampled_from([0, 15, 30, 45]))


def held(priority, zone, hours, now):
    until = RULE.held_until(priority, zone, hours and window(*hours), now.timestamp())
    return until and datetime.fromtimestamp(until, UTC)


def watch_the_clock(hours, zone, now):
    """Step a minute at a time until the wall clock leaves the hours going forwards."""
    start, end = hours

    def wall(moment):
        return moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)

    def inside(moment):
        clock = wall(moment).time()
        return start <= clock < end if start <= end else clock >= start or clock < end

    if not inside(now):
        return None
    while True:
        before, now = now, now + timedelta(minutes=1)
        if inside(before) and not inside(now) and wall(now) > wall(before):
            return now


@seeded
@given(st.sampled_from(CHANGES), st.integers(-90, 90) | st.integers(-1500, 600), clock_times, clock_times)
def test_each_priority_waits_as_long_as_someone_watching_the_clock_would(change, minutes, start, end):
    zone, now = change[0], datetime.fromisoformat(change[1]) + timedelta(minutes=minutes)
    quiet, asleep = (watch_the_clock(hours, zone, now) for hours in ((start, end), SLEEP))

    assert held(Priority.HIGH, zone, (start, end), now) is None
    assert held(Priority.MEDIUM, zone, (start, end), now) == (quiet and asleep and min(quiet, asleep))
    assert held(Priority.LOW, zone, (start, end), now) == quiet
    assert held(Priority.LOW, zone, None, now) == asleep
    assert held(Priority.MEDIUM, zone, None, now) is None


@pytest.mark.parametrize(
    ("end", "now", "until"),
    [
        (time(7), "2025-03-08T23:00-05:00", "2025-03-09T07:00-04:00"),
        (time(7), "2025-11-01T23:00-04:00", "2025-11-02T07:00-05:00"),
        (time(2, 30), "2025-03-08T23:00-05:00", "2025-03-09T03:00-04:00"),
        (time(1, 30), "2025-11-01T23:00-04:00", "2025-11-02T01:30-04:00"),
        (time(1, 30), "2025-11-02T01:10-05:00", "2025-11-02T01:30-05:00"),
    ],
)
def test_a_night_with_a_skipped_or_repeated_hour_ends_by_the_wall_clock(end, now, until):
    found = held(Priority.LOW, "America/New_York", (time(22), end), datetime.fromisoformat(now))
    assert found == datetime.fromisoformat(until)


def test_nothing_waits_for_a_user_with_neither_zone_nor_hours():
    assert held(Priority.LOW, None, None, datetime(2025, 1, 1, 3, tzinfo=UTC)) is None


@pytest.mark.parametrize("zone", [None, "Mars/Olympus", "../etc", "America"])
def test_hours_without_a_known_zone_are_read_in_the_default_one(zone):
    now = datetime(2025, 1, 1, 3, tzinfo=UTC)
    assert held(Priority.LOW, zone, SLEEP, now) == now.replace(hour=7)


@pytest.mark.parametrize("hours", [5.5, -8])
def test_a_fixed_offset_serves_as_a_zone(hours):
    zone = timezone(timedelta(hours=hours))
    now = datetime(2025, 1, 1, 3, tzinfo=zone)
    assert held(Priority.LOW, str(zone), SLEEP, now) == now.replace(hour=7)
