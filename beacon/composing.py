"""Messages from templates, one batch at a time."""

from typing import Any

from msgspec import json

from beacon.catalog import NotificationType
from beacon.enums import Channel, Priority, Status
from beacon.errors import describe
from beacon.message import Message
from beacon.payload import Destination
from beacon.ports import TemplateResolver
from beacon.routing import Undeliverable
from beacon.signing import Signer
from beacon.templates import Renderer


class Composer:
    """Asks for each template once. A resolver's own errors pass through, to be retried."""

    def __init__(
        self, templates: TemplateResolver, channel: Channel, signer: Signer, public_url: str | None
    ) -> None:
        self._templates = templates
        self._channel = channel
        self._signer = signer
        self._public_url = public_url
        self._found: dict[tuple[str, str | None], Renderer | Exception | None] = {}

    def compose(
        self,
        delivery_id: int,
        type: str,
        kind: NotificationType,
        priority: Priority,
        to: Destination,
        context: dict[str, Any],
    ) -> Message:
        id = self._signer.message_id(delivery_id)
        if self._channel is Channel.NOTIFIER:
            text = json.encode({"id": id, "notifier": to.address} | context | {"id": id}).decode()
            return Message(id, self._channel, to.address, text, type=type, priority=priority)
        template = self._template(type, to.locale)
        headers = data = None
        if self._public_url and self._channel is Channel.PUSH:
            data = {"beacon_ack": self._public_url + self._signer.acknowledge_path(id)}
        elif self._public_url and self._channel is Channel.EMAIL and not kind.is_transactional:
            url = self._public_url + self._signer.unsubscribe_path(
                self._signer.address_hash(self._channel, to.address)
            )
            headers = {"List-Unsubscribe": f"<{url}>", "List-Unsubscribe-Post": "List-Unsubscribe=One-Click"}
            context.setdefault("unsubscribe_url", url)
        try:
            content = template.render(context)
        except Exception as error:
            raise Undeliverable(Status.FAILED, f"the template raised {describe(error)}") from None
        if not (content.text or content.html):
            raise Undeliverable(Status.FAILED, "the template rendered no text")
        subject = " ".join(content.subject.split())  # a line break in a value must not reach a header
        return Message(
            id, self._channel, to.address, content.text, subject, content.html, type, priority, headers, data
        )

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
