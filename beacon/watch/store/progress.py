"""Each file's progress and problems, and the version that lets one applier write at a time."""

from collections.abc import Collection, Mapping
from uuid import uuid4

import psycopg
from msgspec import Struct, json
from msgspec.structs import replace

from beacon.store.database import Transaction, as_json
from beacon.watch.rules.rows import Problem


class Progress(Struct, omit_defaults=True):
    """What has been applied of one file."""

    done: bool = False
    line: int = 0
    """Every row up to this line has been dealt with."""
    bytes_read: int = 0
    """That of the last run which was applied whole."""
    rows: int = 0
    """Good rows, whether or not they changed anything."""
    matches: int = 0
    bad_rows: int = 0
    """The reader's problems."""
    bad_values: int = 0
    """The index's problems."""
    unlisted: int = 0
    """Problems that are counted above, but were too many to keep."""

    @property
    def problems(self) -> int:
        return self.bad_rows + self.bad_values


class Overtaken(Exception):
    """Another applier has written, or is writing, since this one read."""


_REPLACE_VERSION = "UPDATE beacon.item_version SET version = %(new)s WHERE version = %(old)s"
# PostgreSQL's time-outs don't reach a client that froze part-way through sending a statement or a COPY.
_END_FROZEN_WRITER = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = session_user
  AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - make_interval(secs => %(seconds)s)
  AND backend_xid = (SELECT xmax FROM beacon.item_version WHERE only_row)
"""
_PROGRESS = """
SELECT file_id, progress
FROM json_array_elements_text(%(ids)s::json) AS wanted(key) JOIN beacon.file_progress ON file_id = key COLLATE "C"
"""
_SAVE_PROGRESS = """
INSERT INTO beacon.file_progress (file_id, progress) SELECT key, value::text FROM json_each(%(files)s::json)
ON CONFLICT (file_id) DO UPDATE SET progress = excluded.progress
"""
_ADD_PROBLEMS = """
INSERT INTO beacon.file_problem (file_id, problems) SELECT * FROM unnest(%(ids)s::text[], %(lists)s::text[])
"""
_PROBLEMS = "SELECT problems FROM beacon.file_problem WHERE file_id = %(id)s ORDER BY position"
_FORGET = """
WITH problems AS (DELETE FROM beacon.file_problem WHERE file_id = ANY(%(ids)s)),
     old AS (DELETE FROM beacon.file_progress WHERE forgotten_at < now() - interval '30 days')
UPDATE beacon.file_progress SET forgotten_at = now() WHERE file_id = ANY(%(ids)s) AND forgotten_at IS NULL
"""

_progress_decoder = json.Decoder(Progress)


def version(transaction: Transaction) -> str:
    return str(transaction.row("SELECT version FROM beacon.item_version WHERE only_row")[0])


def replace_version(transaction: Transaction, old: str) -> str:
    """Keep other writers out until the transaction ends, and return the new version. Raises Overtaken."""
    new = uuid4().hex
    transaction.run("SET LOCAL lock_timeout = '1s'")
    try:
        if not transaction.run(_REPLACE_VERSION, old=old, new=new):
            raise Overtaken
    except psycopg.errors.LockNotAvailable:
        raise Overtaken from None
    transaction.run("SET LOCAL lock_timeout TO DEFAULT")
    return new


def end_frozen_writer(transaction: Transaction, seconds: float) -> None:
    """Roll back a writer that has kept the server waiting in one statement for this long."""
    transaction.run(_END_FROZEN_WRITER, seconds=seconds)


def progress(transaction: Transaction, file_ids: Collection[str]) -> dict[str, Progress]:
    found = dict(transaction.rows(_PROGRESS, ids=as_json(file_ids)))
    return {id: _progress_decoder.decode(found.get(id, "{}")) for id in file_ids}


def save_progress(transaction: Transaction, files: Mapping[str, Progress]) -> None:
    transaction.run(_SAVE_PROGRESS, files=as_json(files))


def add_problems(transaction: Transaction, files: Mapping[str, list[Problem]]) -> None:
    if files:
        transaction.run(_ADD_PROBLEMS, ids=list(files), lists=[as_json(each) for each in files.values()])


def problems(transaction: Transaction, file_id: str) -> list[Problem]:
    lists = [json.decode(text, type=list[Problem]) for (text,) in transaction.rows(_PROBLEMS, id=file_id)]
    return sorted((problem for each in lists for problem in each), key=lambda problem: problem.line)


def forget(transaction: Transaction, file_ids: Collection[str]) -> None:
    """Raises Overtaken, but only if some file isn't done."""
    seen = version(transaction)
    if unfinished := {id: each for id, each in progress(transaction, file_ids).items() if not each.done}:
        replace_version(transaction, seen)
        save_progress(transaction, {id: replace(each, done=True) for id, each in unfinished.items()})
    transaction.run(_FORGET, ids=list(file_ids))
