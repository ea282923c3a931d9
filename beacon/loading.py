"""Import the objects that the settings name as `module:object`."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from beacon.errors import ConfigError


def load_object(path: str, *, folder: Path, at: str) -> Any:
    if ":" not in path:
        raise ConfigError(f"{at}: write {path!r} as module:object")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{at}: can't load {path!r} from {folder}: {error}") from error


def load_setting(value: object, *, folder: Path, at: str) -> Any:
    """The object behind a setting, which code may also give directly."""
    return load_object(value, folder=folder, at=at) if isinstance(value, str) else value


def load_port(value: object, *methods: str, folder: Path, at: str) -> Any:
    """An instance that has `methods`, from a setting that names it or its class."""
    found = load_setting(value, folder=folder, at=at)
    instance = found() if isinstance(found, type) else found
    for method in methods:
        if not callable(getattr(instance, method, None)):
            raise ConfigError(f"{at}: {type(instance).__name__} has no {method}() method")
    return instance
