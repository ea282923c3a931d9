"""Drain a backlog in a database that is full of history and of schedules, in turn with a clean one."""

from datetime import UTC, datetime, timedelta

from beacon import NotificationRequest
from benchmarks import workload
from benchmarks.figures import Effort, Goal, Table
from benchmarks.system import System, follow, running

# Spread over the retention period, with random keys, and users from a million. They take the lowest seqs.
_HISTORY = """
INSERT INTO beacon.notification (seq, created_at, id, priority, key, user_id, type, envelope, context)
SELECT n, now() - interval '29 days' * (1 - n::float8 / {count}), gen_random_uuid(), 1, 'old-' || n,
       (random() * 1e6)::int::text, 'SHIPPED', repeat('e', 40)::bytea, '' FROM generate_series(1, {count}) AS n;
INSERT INTO beacon.notification_status
    (id, since, updated_at, attempts, channel, status, provider, message_id, destination)
SELECT seq * 1000 + 1, created_at, created_at, 1, 'sms', 'DELIVERED', 'twilio', 'SM' || lpad(seq::text, 32, '0'),
       repeat('d', 56)::bytea FROM beacon.notification;
SELECT setval(pg_get_serial_sequence('beacon.outbox', 'seq'), {count})
"""
_WAITING = "SELECT count(*) FROM beacon.notification_queue WHERE due_at > now() + interval '1 hour'"


def clutter(system: System, old: int, scheduled: int) -> None:
    with system.beacon.database.connect() as database:
        database.execute("SET session_replication_role = replica")  # no triggers: this history owes no hooks
        database.execute(_HISTORY.format(count=old))
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        for start in range(0, scheduled, 10_000):
            requests = (
                NotificationRequest(
                    idempotency_key=f"later-{n}",
                    user_id=str(n),
                    type="SHIPPED",
                    context=workload.context(n),
                    scheduled_at=tomorrow + timedelta(seconds=n),
                )
                for n in range(start, min(start + 10_000, scheduled))
            )
            system.beacon.send_many(system.host, requests)
            system.host.commit()
        follow(lambda: database.execute(_WAITING).fetchone()[0], scheduled, system.workers)
        database.execute("VACUUM ANALYZE")  # as autovacuum would have, over the weeks


def against_clean(effort: Effort, system: System, name: str, condition: str) -> Table:
    """Both systems are up and warm throughout, and drain in turn."""
    size = effort.size(100_000)
    with running() as clean:
        clean.drain(size // 10)
        system.drain(size // 10)
        rates = effort.medians(lambda: {"Clean": clean.drain(size), condition: system.drain(size)})
        clean.check()
    system.check()
    goal = Goal(
        f"Drain with {condition}", rates[condition] / rates["Clean"], "{:.2f} of the clean rate", least=0.8
    )
    rows = [[case[0].upper() + case[1:], f"{rate:,.0f}"] for case, rate in rates.items()]
    return Table(name, ["Database", "SMS a second"], rows, [goal])


def run(effort: Effort) -> list[Table]:
    old, scheduled = effort.size(10_000_000), effort.size(1_000_000)
    with running() as system:
        clutter(system, old, scheduled)
        return [against_clean(effort, system, "clutter", f"{scheduled:,} scheduled and {old:,} old")]
