"""The types that these tests send, and what they do over and over."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

WINDOW = 4
AFTER = 2
TYPES = {
    "COMMENT": {"channels": ["email"], "digest": {"window": f"{WINDOW}s"}},
    "LIKE": {"channels": ["email"], "digest": {"window": f"{WINDOW}s", "max": 3}},
    "WEEKLY": {"channels": ["email"], "digest": {"window": "7d"}},
    "OFFER": {"channels": ["email"], "cap": {"count": 3, "per": "1d"}},
    "PING": {"channels": ["email"], "cap": {"count": 1, "per": "3s"}},
    "SLOW_PAGE": {"channels": ["push", "email", "sms"], "escalate": {"after": "1h"}},
    "QUICK_PAGE": {"channels": ["push", "email", "sms"], "escalate": {"after": f"{AFTER}s"}},
    "RESET": {"channels": ["email", "sms"], "mandatory": True, "requires": ["text"]},
}


def in_seconds(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def quiet_now():
    start, end = in_seconds(-3600).time(), in_seconds(3600).time()
    return {"timezone": "UTC", "quiet_hours_start": start, "quiet_hours_end": end}


def cancel(system, key):
    with system.connect() as connection:
        system.beacon.cancel(connection, key)


def statuses(system, key):
    return {each.channel: each.status for each in system.beacon.status(key).deliveries}


def wait_for_statuses(system, key, **wanted):
    system.wait(lambda: statuses(system, key) == wanted, f"{key} to be {wanted}")


def send_at_once(system, requests):
    """Each in a transaction of its own, so that several routing tasks share them."""
    with ThreadPoolExecutor(8) as pool:
        return [key for [key] in pool.map(lambda request: system.send_all([request]), requests)]


def send_on_two_routing_tasks(system, requests):
    """Both tasks are held until each has its half of the requests, and then let go together."""
    blocked = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query ~ 'INTO beacon.tally'"
    half = len(requests) // 2
    with system.connect() as connection:
        connection.execute("LOCK beacon.tally")
        keys = system.send_all(requests[:half])
        system.wait(lambda: system.sql(blocked), "the first routing task")
        keys += system.send_all(requests[half:])
        system.wait(lambda: len(system.sql(blocked)) >= 2, "the second routing task")
    return keys
