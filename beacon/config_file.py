"""Find the config file, and fill in its environment variables."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beacon.errors import ConfigError
from beacon.loading import load_object
from beacon.yaml_text import read_mapping

_FAIL_CLOSED = ("allow-list", "allow_list", "sms-countries", "sms_countries")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Unset:
    """Stands for a provider's value whose variable is missing: only workers need those."""

    problem: str


def read_config(path: str | os.PathLike[str] | None) -> tuple[Mapping[str, Any], Path]:
    """The settings as a mapping, and the folder that their paths are relative to."""
    source = os.fspath(path or os.environ.get("BEACON_CONFIG") or "beacon.yaml")
    if re.fullmatch(r"[\w.]+:[\w.]+", source):
        values = load_object(source, folder=Path.cwd(), at="the config")()
        if not isinstance(values, Mapping):
            raise ConfigError(f"{source} must return a mapping of settings")
        return values, Path.cwd()
    file = Path(source).absolute()
    if not file.exists():
        raise ConfigError(f"there is no {file}: run `beacon init`, or set BEACON_CONFIG")
    return _expand(read_mapping(file, ConfigError), ""), file.parent


def require_set(values: Mapping[str, Any]) -> None:
    if problems := _unset(values):
        raise ConfigError("; ".join(problems))


def _unset(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return [problem for inner in value for problem in _unset(inner)]
    return [value.problem] if isinstance(value, Unset) else []


def _expand(value: Any, at: str) -> Any:
    """Variables are filled in after parsing, so no character in a secret means anything to YAML."""
    if isinstance(value, dict):
        pairs = ((key, _expand(inner, f"{at}.{key}".lstrip("."))) for key, inner in value.items())
        # An empty allow-list lets nothing through, so it must not count as left out.
        found = {key: inner for key, inner in pairs if inner not in (None, "") or key in _FAIL_CLOSED}
        return {key: inner or [] if key in _FAIL_CLOSED else inner for key, inner in found.items()}
    if isinstance(value, list):
        return [inner for item in value if (inner := _expand(item, at)) not in (None, "")]
    if not isinstance(value, str):
        return value
    for match in _VARIABLE.finditer(value):
        if match[2] is None and not os.environ.get(match[1]):
            problem = f"{at}: the environment variable {match[1]} is not set"
            if at.startswith(("providers.", "watch.notifiers.")):
                return Unset(problem)
            raise ConfigError(problem)
    return _VARIABLE.sub(lambda match: os.environ.get(match[1]) or match[2], value)
