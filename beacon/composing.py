"""Messages from templates, one batch at a time."""

from collections.abc import Mapping
from typing import Any

from beacon.enums import Channel, Priority, Status
from beacon.errors import describe
from beacon.message import Message
from beacon.payload import Destination
from beacon.ports import TemplateResolver
from beacon.routing import Undeliverable
from beacon.templates import Renderer


class Composer:
    """Asks for each template once. A resolver's own errors pass through, to be retried."""

    def __init__(self, templates: TemplateResolver, channel: Channel) -> None:
        self._templates = templates
        self._channel = channel
        self._found: dict[tuple[str, str | None], Renderer | Exception | None] = {}

    def compose(
        self, id: str, type: str, priority: Priority, to: Destination, context: Mapping[str, Any]
    ) -> Message:
        template = self._template(type, to.locale)
        try:
            content = template.render(context)
        except Exception as error:
            raise Undeliverable(Status.FAILED, f"the template raised {describe(error)}") from None
        if not (content.text or content.html):
            raise Undeliverable(Status.FAILED, "the template rendered no text")
        subject = " ".join(content.subject.split())  # a line break in a value must not reach a header
        return Message(id, self._channel, to.address, content.text, subject, content.html, type, priority)

    def _template(self, type: str, locale: str | None) -> Renderer:
        if (type, locale) not in self._found:
            try:
                self._found[type, locale] = self._templates.resolve(type, self._channel, locale)
            except Exception as error:
                self._found[type, locale] = error
        found = self._found[type, locale]
        if found is None:
            raise Undeliverable(Status.FAILED, f"no {self._channel} template for {type}")
        if isinstance(found, Exception):
            raise found.with_traceback(None)
        return found
