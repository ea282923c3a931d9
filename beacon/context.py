"""A notification's context as bytes. Decimals, dates and times come back with their types."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from msgspec import msgpack

from beacon.errors import InvalidRequest

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 20_000
EXTRAS = "\0"
"""The key under which attachments, reply-to and push data travel with the context."""

_PLAIN = frozenset({str, int, float, bool, type(None)})
# Stored data: a kind's place in this list is its MessagePack extension code.
_EXTENSIONS: list[tuple[type, Callable[[str], object]]] = [
    (Decimal, Decimal),
    (datetime, datetime.fromisoformat),
    (date, date.fromisoformat),
    (time, time.fromisoformat),
]
_encode = msgpack.Encoder().encode
unpack: Callable[[bytes], dict[str, Any]] = msgpack.Decoder(
    dict, ext_hook=lambda code, data: _EXTENSIONS[code][1](str(data, "ascii"))
).decode


def pack(context: Mapping[str, object], extras: Mapping[str, object] | None = None) -> bytes:
    if type(context) is not dict and not isinstance(context, Mapping):
        raise InvalidRequest(f"context must be a mapping, not {type(context).__name__}")
    try:
        simple: Any = context if _is_flat(context) else _simplify(context, "context", 1, [MAX_VALUES])
        packed = _encode(simple)
    except UnicodeEncodeError:
        raise InvalidRequest("context holds text that is not valid Unicode") from None
    except OverflowError:
        raise InvalidRequest("context holds an integer beyond 64 bits: pass it as text") from None
    if len(packed) > MAX_BYTES:
        raise InvalidRequest(f"context is {len(packed):,} bytes; the limit is {MAX_BYTES:,}")
    if EXTRAS in simple:
        raise InvalidRequest("context holds a key that is a NUL character")
    return _encode(simple | {EXTRAS: extras}) if extras else packed


def _is_flat(context: Mapping[str, object]) -> bool:
    """Most contexts hold only text and numbers, and need no copy."""
    if type(context) is not dict or len(context) > MAX_VALUES:
        return False
    for key, value in context.items():  # noqa: SIM110 (`all` takes twice as long)
        if type(key) is not str or type(value) not in _PLAIN:
            return False
    return True


def _simplify(value: object, at: str, depth: int, budget: list[int]) -> object:
    for code, (kind, _) in enumerate(() if type(value) is dict else _EXTENSIONS):
        if isinstance(value, kind):
            return msgpack.Ext(code, str(value).encode())
    if isinstance(value, dict | list | tuple | set | frozenset | Mapping):
        budget[0] -= len(value)
        if depth > MAX_DEPTH:
            raise InvalidRequest(f"context is nested more than {MAX_DEPTH} deep")
        if budget[0] < 0:
            raise InvalidRequest(f"context holds more than {MAX_VALUES:,} values")
        if isinstance(value, list | tuple | set | frozenset):
            return [_simplify(inner, f"{at}[]", depth + 1, budget) for inner in value]
        return {
            str(key): inner if type(inner) in _PLAIN else _simplify(inner, f"{at}.{key}", depth + 1, budget)
            for key, inner in value.items()
        }
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return _simplify(value.value, at, depth, budget)
    if isinstance(value, str):
        return str.__str__(value)  # a plain copy of a subclass, such as Markup
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise InvalidRequest(f"{at} is a {type(value).__name__}: pass text, numbers, dates, lists or mappings")
