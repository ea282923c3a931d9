"""The base of every group of settings, and the kinds of value that they share."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic import ValidationInfo as Info

from beacon.errors import ConfigError
from beacon.units import parse_duration, per_second


def _http_url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#]*)?", value):
        raise ValueError("write a URL such as https://example.com, with no query")
    return value.rstrip("/")


def _from_config_folder(path: Path, info: Info) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
PerSecond = Annotated[float, BeforeValidator(per_second), Field(gt=0)]
Url = Annotated[str, AfterValidator(_http_url)]
ConfigPath = Annotated[Path, AfterValidator(_from_config_folder)]


class Options(BaseModel):
    """Keys are written with dashes (or underscores), and an unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @classmethod
    def read(cls, values: Mapping[str, Any], *, folder: Path | None = None, at: str = "") -> Self:
        """Validate `values`, found under the key `at` of a config file in `folder`."""
        try:
            return cls.model_validate(values, context={"folder": folder or Path.cwd()})
        except ValidationError as error:
            problems = [
                ".".join(str(part) for part in (at, *found["loc"]) if part != "")
                + ": "
                + _explain(found["type"], str(found["loc"][-1]) if found["loc"] else "", found["msg"])
                for found in error.errors()
            ]
            raise ConfigError("; ".join(problem.removeprefix(": ") for problem in problems)) from None

    @classmethod
    def keys(cls) -> set[str]:
        return {field.alias or name for name, field in cls.model_fields.items()}


def unknown_key(key: str, known: set[str]) -> str:
    close = get_close_matches(key, sorted(known), n=1, cutoff=0.7)
    return "unknown key" + (f" (did you mean {close[0]}?)" if close and close[0] != key else "")


def _all_keys(group: type[Options]) -> set[str]:
    return group.keys().union(*map(_all_keys, group.__subclasses__()))


def _explain(kind: str, key: str, text: str) -> str:
    if kind == "extra_forbidden":
        return unknown_key(key, _all_keys(Options))
    return "this key is required" if kind == "missing" else text.removeprefix("Value error, ")
