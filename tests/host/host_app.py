"""The host application of the tests. It is copied beside each test system's config file."""

import json
import os
import time
from dataclasses import asdict
from datetime import time as clock
from pathlib import Path

import psycopg

from beacon import NotificationPreference

FOLDER = Path(__file__).parent


class Preferences:
    """Reads the table `users`. A user's `trouble` makes it raise, hang or kill its process."""

    def __init__(self):
        self.connections = {}

    def resolve(self, user_id):
        return next(iter(self.resolve_all([user_id])), None)

    def resolve_all(self, user_ids):
        connection = self.connections.get(os.getpid())
        if connection is None or connection.closed:
            connection = psycopg.connect(
                os.environ["HOST_DATABASE_URL"], autocommit=True, prepare_threshold=None
            )
            self.connections[os.getpid()] = connection
        rows = connection.execute("SELECT id, fields FROM users WHERE id = ANY(%s)", [list(user_ids)])
        return [preference(id, fields) for id, fields in rows]


def preference(user_id, fields):
    match fields.pop("trouble", None):
        case "raise":
            raise RuntimeError(f"can't load {fields}")
        case "hang":
            time.sleep(3600)
        case "die":
            os._exit(1)
    for name in ("quiet_hours_start", "quiet_hours_end"):
        if name in fields:
            fields[name] = clock.fromisoformat(fields[name])
    return NotificationPreference(user_id=user_id, **fields)


def on_dead_letter(letter):
    if (FOLDER / "hook-fails").exists():
        raise RuntimeError("the hook is failing")
    with (FOLDER / "dead-letters.jsonl").open("a") as file:
        file.write(json.dumps(asdict(letter), default=str) + "\n")
