"""The workload's `user-source`."""

import os

import psycopg

_PAGE = "SELECT id FROM members WHERE audience = %s AND id > %s ORDER BY id LIMIT %s"
_SHORT = 100
"""So that a fault can fall between a broadcast's pages."""


class Members:
    def page(self, audience, after, limit):
        with psycopg.connect(os.environ["HOST_DATABASE_URL"]) as connection:
            rows = connection.execute(_PAGE, [audience, after or "", min(limit, _SHORT)])
            return [(id, {"text": id}) for (id,) in rows]
