"""Files of subscriptions: HOCON, YAML or JSON, with every value as it was typed."""

from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

from zig_hocon import ConfigException, ConfigFactory  # type: ignore[import-untyped]

from beacon import yaml_text
from beacon.errors import InvalidRequest
from beacon.watch.subscriptions.checking import json_values

MAX_BYTES = 256 * 2**20
MAX_HOCON_BYTES = 64 * 2**20
"""The parser's own limit."""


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
    if len(text) >= MAX_HOCON_BYTES:
        raise InvalidRequest(
            f"HOCON must be under {MAX_HOCON_BYTES >> 20} MiB: split it, or use JSON or YAML"
        )
    try:
        return json_values(ConfigFactory.parse_string(text, env=None).to_json())
    except ConfigException as error:
        reason = "`include` is not allowed" if error.name == "IncludeNeedsFile" else error.name
        raise InvalidRequest(f"line {error.line}: {reason}" if error.line else str(reason)) from None


def _yaml(text: bytes) -> Any:
    try:
        return yaml_text.parse(text)
    except yaml_text.BadYaml as error:
        raise InvalidRequest(str(error)) from None
