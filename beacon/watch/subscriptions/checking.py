"""What people write as a subscription, checked. Files, Python and HTTP all come through here."""

import re
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json, structs

from beacon.errors import InvalidRequest
from beacon.options import unknown_key
from beacon.request import identifier, type_name
from beacon.watch.rules.rows import MAX_NAME, MAX_VALUE
from beacon.watch.rules.subscription import COMPARISONS, MOVEMENTS, TYPES, Filter, Subscription, comparable
from beacon.watch.rules.values import Unreadable, fold

if TYPE_CHECKING:
    from beacon.client import Beacon

MAX_FILTERS = 100

_OPERATORS = (*COMPARISONS, *MOVEMENTS)
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]").search


def checked(beacon: "Beacon", given: object, place: int | None = None) -> Subscription:
    """Raises InvalidRequest, naming the subscription by its `place` in a file and by what it calls itself."""
    try:
        return _subscription(beacon, fields_of(given))
    except InvalidRequest as error:
        raise InvalidRequest(f"{_label(given, place)}: {error}") from None


def fields_of(given: object, kind: type[Struct] = Subscription) -> dict[str, Any]:
    """The fields that are set, by their proper names: `user_id` may be written `user-id` or `userId`."""
    if isinstance(given, kind):
        return {name: value for name, value in structs.asdict(given).items() if value is not None}
    if not isinstance(given, Mapping):
        raise InvalidRequest(f"write keys and values, not {type(given).__name__}")
    fields = {_field(key, kind.__struct_fields__): value for key, value in given.items()}
    if len(fields) < len(given):
        raise InvalidRequest("a key is given twice")
    return {name: value for name, value in fields.items() if value is not None}


def identifiers(**given: object) -> dict[str, str]:
    """The fields that are given to search by."""
    return {name: identifier(value, name) for name, value in given.items() if value is not None}


def check_limit(limit: int | None) -> None:
    if limit is not None and not 0 < limit < 2**63:
        raise InvalidRequest("limit must be 1 or more")


def json_values(text: bytes) -> Any:
    """A fraction stays as it was typed, so 10.50 is neither shortened nor rounded."""
    try:
        return json.Decoder(float_hook=str).decode(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest(str(error)) from None


def _subscription(beacon: "Beacon", fields: dict[str, Any]) -> Subscription:
    if ("notifier" in fields) == ("user_id" in fields):
        raise InvalidRequest("give either a notifier or a user_id")
    if "type" in fields and "user_id" not in fields:
        raise InvalidRequest("type is that of a user's notification, so it needs a user_id")
    subscription = Subscription(
        id="",
        filters=_filters(fields.get("filters")),
        notifier=_notifier(beacon, fields["notifier"]) if "notifier" in fields else None,
        user_id=identifier(fields["user_id"], "user_id") if "user_id" in fields else None,
        type=_notification_type(beacon, fields["type"]) if "type" in fields else None,
        item=_name(fields["item"], "item") if "item" in fields else None,
        becomes_true="becomes_true" in fields
        and _TRUTHS[_choice(fields["becomes_true"], "becomes_true", _TRUTHS)],
    )
    id = fields.get("id", "")
    if id == "":
        id = blake2b(json.encode(subscription), digest_size=12).hexdigest()
    return structs.replace(subscription, id=identifier(id, "id"))


def _notifier(beacon: "Beacon", given: object) -> str:
    name = identifier(given, "notifier").strip()
    configured = beacon.settings.watch.notifiers
    if name in configured:
        return name
    if "://" in name:
        raise InvalidRequest("notifier is a name: destinations are set under `watch.notifiers` in the config")
    return next((known for known in configured if fold(known) == fold(name)), name)


def _notification_type(beacon: "Beacon", given: object) -> str:
    name = type_name(_name(given, "type"))
    beacon.catalog.require(name)
    return name


def _filters(given: object) -> tuple[Filter, ...]:
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= MAX_FILTERS:
        raise InvalidRequest(f"filters must be a list of 1 to {MAX_FILTERS} filters")
    filters = []
    for place, each in enumerate(given, 1):
        try:
            filters.append(_filter(fields_of(each, Filter)))
        except InvalidRequest as error:
            raise InvalidRequest(f"filter {place}: {error}") from None
    if len({fold(each.name) for each in filters if each.operator in MOVEMENTS}) > 1:
        raise InvalidRequest(
            f"it could never fire: a row changes one attribute, so only one can use {', '.join(MOVEMENTS)}"
        )
    return tuple(filters)


def _filter(fields: dict[str, Any]) -> Filter:
    name = _name(fields.get("name"), "name")
    type = _choice(fields.get("type"), "type", TYPES)
    operator = _choice(fields.get("operator"), "operator", _OPERATORS)
    if operator in MOVEMENTS:
        if "value" in fields:
            raise InvalidRequest(f"{operator} takes no value")
        return Filter(name, type, operator)
    value = _text(fields.get("value"), "value", MAX_VALUE)
    try:
        comparable(type, value)
    except Unreadable as error:
        raise InvalidRequest(f"value {value[:60]!r} is {error}") from None
    return Filter(name, type, operator, value)


def _choice(given: object, key: str, choices: Collection[str]) -> str:
    word = fold(_text(given, key, MAX_NAME))
    if word not in choices:
        raise InvalidRequest(f"{key} {word!r} is not one of {', '.join(choices)}")
    return word


def _name(given: object, key: str) -> str:
    if name := _text(given, key, MAX_NAME):
        return name
    raise InvalidRequest(f"{key} is blank")


def _text(given: object, key: str, limit: int) -> str:
    if isinstance(given, str):
        text = given.strip()
    elif given is None:
        raise InvalidRequest(f"{key} is missing")
    elif isinstance(given, bool):
        text = str(given).lower()
    elif isinstance(given, int | float | Decimal):
        number = Decimal(str(given) if isinstance(given, float) else given)
        text = format(number, "f" if abs(number.adjusted()) < 50 else "e")
    elif isinstance(given, date):
        text = given.isoformat()
    else:
        text = identifier(given, key)
    if len(text) > limit:
        raise InvalidRequest(f"{key} is longer than {limit:,} characters")
    if _UNSTORABLE(text):
        raise InvalidRequest(f"{key} holds a NUL or invalid Unicode")
    return text


@lru_cache(maxsize=256)
def _field(key: object, names: tuple[str, ...]) -> str:
    letters = re.sub(r"[-_ ]", "", fold(str(key)))
    for name in names:
        if name.replace("_", "") == letters:
            return name
    shown = str(key)[:60]
    raise InvalidRequest(f"{shown!r}: {unknown_key(shown, set(names))}; use {', '.join(names)}")


def _label(given: object, place: int | None) -> str:
    fields = structs.asdict(given) if isinstance(given, Subscription) else given
    label = f"subscription {place}" if place else "subscription"
    for key in ("id", "notifier", "user_id"):
        if isinstance(fields, Mapping) and isinstance(name := fields.get(key), str) and name:
            return f"{label} ({key} {name[:60]!r})"
    return label
