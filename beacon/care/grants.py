"""The least that each database role needs, as SQL."""

from psycopg import sql

from beacon.errors import InvalidRequest

_MAX_NAME_BYTES = 63

_STATUS_COLUMNS = """id, since, updated_at, due_at, failed_at, attempts, step, matched_by_message_id, channel, status,
    provider, message_id, replayed_message_id, reason"""

_APP = f"""
-- Send, broadcast and cancel; read statuses and items; keep subscriptions. No payload is readable.
GRANT USAGE ON SCHEMA beacon TO {{role}};
GRANT EXECUTE ON FUNCTION beacon.outbox_rows TO {{role}};
GRANT INSERT ON beacon.outbox, beacon.cancellation TO {{role}};
GRANT SELECT (seq, id, key, user_id, type, priority, created_at, expires_at, duplicate)
    ON beacon.outbox TO {{role}};
GRANT SELECT (seq, id, key, user_id, type, priority, created_at, expires_at, broadcast, digest)
    ON beacon.notification TO {{role}};
GRANT SELECT ({_STATUS_COLUMNS}) ON beacon.notification_status TO {{role}};
GRANT SELECT ON beacon.cancellation, beacon.broadcast, beacon.broadcast_count, beacon.item TO {{role}};
GRANT SELECT, INSERT, UPDATE ON beacon.subscription TO {{role}};
"""

_WEB = f"""
-- Take receipts and unsubscribes, keep the suppression list, and show the inbox.
GRANT USAGE ON SCHEMA beacon TO {{role}};
GRANT EXECUTE ON FUNCTION beacon.senders_use, beacon.wake TO {{role}};
GRANT SELECT, INSERT ON beacon.secret, beacon.receipt_token TO {{role}};
GRANT SELECT, INSERT, DELETE ON beacon.suppression, beacon.early_receipt TO {{role}};
GRANT SELECT ({_STATUS_COLUMNS}),
    UPDATE (status, reason, provider, message_id, due_at, updated_at, failed_at)
    ON beacon.notification_status TO {{role}};
GRANT SELECT, INSERT, UPDATE (due_at) ON beacon.notification_queue TO {{role}};
GRANT INSERT ON beacon.delivery_event, beacon.activity, beacon.confirmed TO {{role}};
GRANT SELECT ON beacon.relay_seen TO {{role}};
GRANT SELECT, UPDATE (read_at) ON beacon.inbox TO {{role}};
"""

_WORKER = """
-- Run the pipeline, the dashboard and the commands. The schema itself can't be changed.
GRANT USAGE ON SCHEMA beacon TO {role};
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA beacon TO {role};
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA beacon TO {role};
REVOKE INSERT, UPDATE, DELETE ON beacon.alembic_version FROM {role};
GRANT USAGE, SELECT ON SEQUENCE beacon.relay_turn, beacon.outbox_seq_seq TO {role};
"""


def grants(*, app: str | None = None, web: str | None = None, worker: str | None = None) -> str:
    parts = [(text, role) for text, role in ((_APP, app), (_WEB, web), (_WORKER, worker)) if role is not None]
    if not parts:
        raise InvalidRequest("name at least one role, with --app, --web or --worker")
    return "".join(["BEGIN;\n", *(text.format(role=_quoted(role)) for text, role in parts), "\nCOMMIT;"])


def _quoted(role: str) -> str:
    if role == "public":
        raise InvalidRequest("`public` stands for every role: name one")
    if not role.isprintable() or not 0 < len(role.encode()) <= _MAX_NAME_BYTES:
        raise InvalidRequest(f"a role's name is 1 to {_MAX_NAME_BYTES} bytes of printable text")
    return sql.Identifier(role).as_string()
