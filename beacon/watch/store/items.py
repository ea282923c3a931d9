"""Stored items, many to a statement. Writers first take their turn with `progress.replace_version`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import json

from beacon.store.database import Transaction, as_json
from beacon.watch.rules.rows import Items

_LOAD = """
SELECT '{' || coalesce(string_agg(to_json(id)::text || ':' || attributes, ','), '') || '}'
FROM json_array_elements_text(%(ids)s::json) AS wanted(key) JOIN beacon.item ON id = key COLLATE "C"
"""
# The subquery keeps this to one index look-up for each id, whatever the table's statistics say.
_LOOK_UP = """
SELECT wanted, (SELECT attributes FROM beacon.item WHERE id = wanted)
FROM json_array_elements_text(%(ids)s::json) AS wanted"""
_COPY = "COPY beacon.item (id, attributes) FROM STDIN"
_UPDATE = """
UPDATE beacon.item SET attributes = value::text FROM json_each(%(items)s::json) WHERE id = key COLLATE "C"
"""
_COPY_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_ITEMS_PER_STATEMENT = 50_000

_decoder, _encoder = json.Decoder(Items), json.Encoder()


class Writes(NamedTuple):
    """Items as they stood when `encode` was called."""

    copies: list[str]
    updates: list[str]


def load(transaction: Transaction, ids: Collection[str]) -> tuple[Items, int]:
    """Those that exist, and their size in characters."""
    (text,) = transaction.row(_LOAD, ids=as_json(ids))
    return _decoder.decode(text), len(text)


def look_up(transaction: Transaction, ids: list[str]) -> dict[str, str | None]:
    """Each as a JSON object. An unknown id is left out, or has None."""
    return dict(
        transaction.rows(_LOOK_UP, ids=as_json([id for id in ids if id.isprintable() or _storable(id)]))
    )


def encode(items: Mapping[str, dict[str, str]], new: list[str], changed: list[str]) -> Writes:
    return Writes(
        [_copy_text(items, ids) for ids in _parts(new)],
        [as_json({id: items[id] for id in ids}) for ids in _parts(changed)],
    )


def write(transaction: Transaction, writes: Writes) -> None:
    if writes.copies:
        with transaction.connection.cursor() as cursor, cursor.copy(_COPY) as copy:
            for text in writes.copies:
                copy.write(text)
    for text in writes.updates:
        transaction.run(_UPDATE, items=text)


def _storable(id: str) -> bool:
    """One id that PostgreSQL refuses would fail the query for all the others."""
    return not any(char == "\x00" or "\ud800" <= char <= "\udfff" for char in id)


def _parts(ids: list[str]) -> list[list[str]]:
    return [ids[at : at + _ITEMS_PER_STATEMENT] for at in range(0, len(ids), _ITEMS_PER_STATEMENT)]


def _copy_text(items: Mapping[str, dict[str, str]], ids: list[str]) -> str:
    # JSON holds no raw tab or line break, so only its backslashes need escaping.
    documents = _encoder.encode_lines(map(items.__getitem__, ids)).decode().replace("\\", "\\\\")
    joined = "".join(ids)
    if any(chr(special) in joined for special in _COPY_ESCAPES):
        ids = [id.translate(_COPY_ESCAPES) for id in ids]
    return "\n".join(map("\t".join, zip(ids, documents.split("\n"), strict=False))) + "\n"
