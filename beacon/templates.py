"""`${variable}` templates, and the folder of YAML files that holds them."""

import html
import logging
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from beacon.enums import Channel
from beacon.errors import InvalidRequest, TemplateError
from beacon.message import Pieces

log = logging.getLogger("beacon")

_PLACEHOLDER = re.compile(r"\$\{ *([\w.-]+(?: [\w.-]+)*) *\}")
_MISSING = object()
_FIELDS = {
    Channel.SMS: {"text": "text"},
    Channel.EMAIL: {"subject": "subject", "text": "text", "html": "html"},
    Channel.PUSH: {"title": "subject", "text": "text"},
    Channel.INBOX: {"title": "subject", "text": "text"},
    Channel.CHAT: {"title": "subject", "text": "text"},
}


class Content(Struct, gc=False):
    text: str = ""
    subject: str = ""
    """An email's subject or a push's title."""
    html: str = ""


class Rendered(str):
    """Text that templates have made, with its HTML form, which must not be escaped again."""

    _html: str

    @classmethod
    def listing(cls, items: Sequence[Content]) -> "Rendered":
        listing = cls("\n".join(item.text for item in items))
        listing._html = "\n".join(item.html or f"<p>{html.escape(item.text)}</p>" for item in items)
        return listing

    def __html__(self) -> str:
        return self._html


class Renderer(Protocol):
    def render(self, context: Mapping[str, Any]) -> Content: ...


def as_text(value: object) -> str:
    """A context value as a person would write it."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case float():
            return as_text(Decimal(str(value)))
        case Decimal():
            return format(value, "f") if abs(value.adjusted()) < 100 else str(value)
        case datetime() | time():
            day = "%Y-%m-%d " if isinstance(value, datetime) else ""
            return value.strftime(f"{day}%H:%M{':%S' if value.second else ''} %Z").rstrip()
        case list():
            return ", ".join(map(as_text, value))
        case dict():
            return ", ".join(f"{key}: {as_text(inner)}" for key, inner in value.items())
    return str(value)


class Template:
    """Values are substituted once, and escaped in `html` only. `${order.id}` looks inside a mapping."""

    def __init__(self, *, text: str = "", subject: str = "", html: str = "", name: str = "template") -> None:
        self._text, self._subject, self._html = (_Text(source, name) for source in (text, subject, html))

    def render(self, context: Mapping[str, Any]) -> Content:
        return Content(self._text.fill(context), self._subject.fill(context), self._html.fill(context, True))

    def draft(self, context: Mapping[str, Any]) -> tuple[str, Pieces, Pieces]:
        """The subject, the text and the HTML. Its cost doesn't grow with the length of the last two."""
        text, html = self._text, self._html
        return (
            self._subject.fill(context),
            Pieces(text.pieces, text.values(context, False)),
            Pieces(html.pieces, html.values(context, True)),
        )


class _Text:
    def __init__(self, source: str, template: str) -> None:
        self._source = source
        self._template = template
        self._parts = _PLACEHOLDER.split(source)
        self._slots = [(match[1], match[0]) for match in _PLACEHOLDER.finditer(source)]
        self.pieces = tuple(self._parts[::2])

    def fill(self, context: Mapping[str, Any], escape: bool = False) -> str:
        if not self._slots:
            return self._source
        parts = self._parts.copy()
        parts[1::2] = self.values(context, escape)
        return "".join(parts)

    def values(self, context: Mapping[str, Any], escape: bool) -> list[str]:
        values = []
        for name, as_written in self._slots:
            value = context[name] if name in context else _look_inside(context, name)
            if value is _MISSING:
                warn_of_missing(self._template, f"${{{name}}}")
                values.append(as_written)
            elif escape and type(value) is Rendered:
                values.append(value.__html__())
            else:
                text = value if type(value) is str else as_text(value)
                values.append(html.escape(text) if escape else text)
        return values


def _look_inside(value: object, name: str) -> object:
    for key in name.split("."):
        value = value.get(key, _MISSING) if isinstance(value, Mapping) else _MISSING
    return value


@lru_cache(maxsize=1024)
def warn_of_missing(template: str, placeholder: str) -> None:
    """Once for each."""
    log.warning("%s: the context has no value for %s", template, placeholder)


class FolderTemplates:
    """`order_confirmation.fr.yaml` serves fr and fr-CA. An edited file is used from the next batch on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parsed: dict[Path, tuple[int, dict[Channel, Renderer]]] = {}

    def resolve(self, type: str, channel: Channel, locale: str | None) -> Renderer | None:
        files = {path.stem.lower(): path for path in self._folder.glob("*.y*ml")}
        tags = re.split(r"[-_]", locale.lower()) if locale else []
        for count in range(len(tags), -1, -1):
            for dash in "-_":
                path = files.get(f"{type.lower()}.{dash.join(tags[:count])}".rstrip("."))
                if path and (template := self._read(path).get(channel)):
                    return template
        return None

    def compile(self, name: str, fields: Mapping[str, str]) -> Renderer:
        return Template(name=name, **fields)

    def _read(self, path: Path) -> dict[Channel, Renderer]:
        from beacon.yaml_text import read_mapping

        changed = path.stat().st_mtime_ns
        if path not in self._parsed or self._parsed[path][0] != changed:
            sections = dict(_section(path, *pair) for pair in read_mapping(path, TemplateError).items())
            templates = {channel: self.compile(path.name, fields) for channel, fields in sections.items()}
            self._parsed[path] = (changed, templates)
        return self._parsed[path][1]


def _section(path: Path, name: str, values: object) -> tuple[Channel, dict[str, str]]:
    try:
        channel = Channel(name)
    except InvalidRequest as error:
        raise TemplateError(f"{path.name}: {error}") from None
    if channel not in _FIELDS:
        raise TemplateError(f"{path.name}: {channel} takes no template")
    known = _FIELDS[channel]
    if not isinstance(values, dict) or not all(k in known and isinstance(v, str) for k, v in values.items()):
        raise TemplateError(f"{path.name}: {channel} takes {', '.join(known)}, each as text")
    if not (values.get("text") or values.get("html")):
        raise TemplateError(f"{path.name}: {channel} needs a text")
    if channel is Channel.EMAIL and not values.get("subject"):
        raise TemplateError(f"{path.name}: email needs a subject")
    return channel, {known[key]: value for key, value in values.items()}
