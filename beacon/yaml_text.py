"""Read YAML with every value as it was typed: `+1234567890`, `22:00` and `NO` stay text."""

from pathlib import Path
from typing import Any

import yaml

from beacon.errors import BeaconError

_MAX_DEPTH = 50
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_NO_KEY = object()


class BadYaml(ValueError):
    """The text gives the line but never quotes a value, since that may be a secret."""


def read_mapping(path: Path, error_type: type[BeaconError]) -> dict[str, Any]:
    try:
        values = parse(path.read_bytes())
    except OSError as error:
        raise error_type(f"can't read {path}: {error.strerror}") from None
    except BadYaml as error:
        raise error_type(f"{path.name}, {error}") from None
    if not isinstance(values, dict):
        raise error_type(f"{path.name} must hold keys and values")
    return values


def parse(text: bytes) -> Any:
    """Dicts, lists, strings and None."""
    try:
        documents = _documents(text)
    except yaml.MarkedYAMLError as error:
        raise _bad(error.problem_mark, str(error.problem)) from None
    except yaml.reader.ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise BadYaml(f"line {line}: it is not UTF-8 text") from None
    return documents[0] if documents else None


def _documents(text: bytes) -> list[Any]:
    """Built straight from libyaml's events, since PyYAML's loaders take minutes over a large file."""
    documents: list[Any] = []
    anchors: dict[str, Any] = {}
    outer: list[tuple[Any, Any, Any]] = []
    inner: Any = documents
    key: Any = _NO_KEY
    event: Any
    for event in iter(yaml.CSafeLoader(text).get_event, None):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = None if event.value in _NULLS and not event.style else event.value
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(outer) == _MAX_DEPTH:
                raise _bad(event.start_mark, "nested too deeply")
            outer.append((event, inner, key))
            inner, key = {} if kind is yaml.MappingStartEvent else [], _NO_KEY
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value, (event, inner, key) = inner, outer.pop()
            if kind is yaml.MappingEndEvent and "<<" in value:
                value = _merged(value, event.start_mark)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _bad(event.start_mark, "found undefined alias: put the value in quotes")
            value = anchors[event.anchor]
        elif kind is yaml.DocumentStartEvent and documents:
            raise _bad(event.start_mark, "a second document begins here")
        else:
            continue
        if kind is not yaml.AliasEvent and event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise _bad(event.start_mark, "found a tag: put the value in quotes")
        if event.anchor:
            anchors[event.anchor] = value
        if key is not _NO_KEY:
            inner[key], key = value, _NO_KEY
        elif type(inner) is list:
            inner.append(value)
        elif type(value) is not str:
            raise _bad(event.start_mark, "a key must be text: put a value that begins with { in quotes")
        elif value in inner:
            raise _bad(event.start_mark, f"{value} is given twice")
        else:
            key = value
    return documents


def _merged(mapping: dict[str, Any], mark: Any) -> dict[str, Any]:
    """A mapping's own keys win, then those of the earliest that it names."""
    named = mapping.pop("<<")
    for defaults in named if isinstance(named, list) else [named]:
        if not isinstance(defaults, dict):
            raise _bad(mark, "<< takes keys and values, or a list of them")
        mapping = defaults | mapping
    return mapping


def _bad(mark: Any, problem: str) -> BadYaml:
    return BadYaml(f"line {mark.line + 1 if mark else '?'}: {problem}")
