"""Activity, sorted into the bars of a chart for each channel."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from beacon.admin import Activity
from beacon.enums import Status

BARS = 60
_FAILURES = (Status.FAILED, Status.BOUNCED, Status.EXPIRED, "RETRIED")


@dataclass
class Chart:
    """The oldest bar first."""

    sent: list[int] = field(default_factory=lambda: [0] * BARS)
    failures: list[int] = field(default_factory=lambda: [0] * BARS)


def charts(
    activity: Iterable[Activity], channels: Iterable[str], now: datetime, bar: timedelta
) -> dict[str, Chart]:
    """One for each of `channels`, and for any other that was active. `routing` stands for no channel."""
    found = {channel: Chart() for channel in channels}
    for each in activity:
        if (each.status == Status.SENT and each.channel) or each.status in _FAILURES:
            chart = found.setdefault(each.channel or "routing", Chart())
            # The minutes are by the database's clock, which may differ a little from ours.
            age = min(max((now - each.minute) // bar, 0), BARS - 1)
            (chart.sent if each.status == Status.SENT else chart.failures)[-1 - age] += each.count
    return found
