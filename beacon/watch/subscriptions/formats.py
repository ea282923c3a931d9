"""Files of subscriptions: HOCON, YAML or JSON, with every value as it was typed."""

from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

import yaml
from zig_hocon import ConfigException, ConfigFactory  # type: ignore[import-untyped]

from beacon.errors import InvalidRequest
from beacon.watch.subscriptions.checking import json_values

MAX_BYTES = 256 * 2**20
_MAX_DEPTH = 50
_YAML_NULLS = ("", "~", "null", "Null", "NULL")


def read_entries(path: Path) -> list[object]:
    """The file's list of subscriptions, not yet checked. Any name but .json, .yaml and .yml means HOCON."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1).removeprefix(BOM_UTF8)
    except OSError as error:
        raise InvalidRequest(f"can't read it: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise InvalidRequest(f"it is larger than {MAX_BYTES >> 20} MiB")
    values = {".json": json_values, ".yaml": _yaml, ".yml": _yaml}.get(path.suffix.lower(), _hocon)(text)
    if isinstance(values, dict):
        values = next((inner for key, inner in values.items() if key.lower() == "subscriptions"), None)
    if not isinstance(values, list):
        raise InvalidRequest("it must hold a list named `subscriptions`; an empty list removes them all")
    return values


def _hocon(text: bytes) -> Any:
    """Given no folder, the parser refuses every include, of a URL or of a file."""
    try:
        return json_values(ConfigFactory.parse_string(text, env=None).to_json())
    except ConfigException as error:
        reason = "`include` is not allowed" if error.name == "IncludeNeedsFile" else error.name
        raise InvalidRequest(f"line {error.line}: {reason}" if error.line else str(reason)) from None


def _yaml(text: bytes) -> Any:
    """Built straight from libyaml's events, since PyYAML's loaders take minutes over a large file."""
    anchors: dict[str | None, Any] = {}
    unfinished: list[tuple[Any, list[Any]]] = []
    values: list[Any] = []
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                value: Any = None if not event.style and event.value in _YAML_NULLS else event.value
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(unfinished) == _MAX_DEPTH:
                    raise _wrong(event, "nested too deeply")
                unfinished.append((event, values))
                values = []
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                inner = values
                event, values = unfinished.pop()
                value = inner if isinstance(event, yaml.SequenceStartEvent) else _mapping(event, inner)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise _wrong(event, "unknown alias: put the value in quotes")
                value = anchors[event.anchor]
            else:
                continue
            anchors[event.anchor] = value
            values.append(value)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InvalidRequest(f"line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise InvalidRequest("it is not UTF-8 text") from None
    return values[0] if len(values) == 1 else None


def _mapping(start: Any, keys_and_values: list[Any]) -> dict[str, Any]:
    keys = keys_and_values[::2]
    if not all(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys):
        raise _wrong(start, "a key is given twice, or is not text")
    mapping = dict(zip(keys, keys_and_values[1::2], strict=True))
    return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping


def _wrong(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
