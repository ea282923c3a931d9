"""Messages from templates, one batch at a time."""

from typing import Any

from msgspec import json

from beacon.catalog import NotificationType
from beacon.context import EXTRAS
from beacon.enums import Channel, Priority, Status
from beacon.errors import describe
from beacon.message import Attachment, Draft, Message, Pieces
from beacon.payload import Destination
from beacon.ports import TemplateResolver
from beacon.routing import NotKnownYet, Undeliverable
from beacon.signing import Signer
from beacon.templates import Content, Rendered, Renderer, Template

_NO_TEXT = "the template rendered no text"


class Composer:
    """Asks for each template once. A resolver's own errors pass through, to be retried."""

    def __init__(
        self, templates: TemplateResolver, channel: Channel, signer: Signer, public_url: str | None
    ) -> None:
        self._templates = templates
        self._channel = channel
        self._kind_of_message = Draft if channel is Channel.EMAIL else Message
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
        context: dict[str, Any] | list[dict[str, Any]],
    ) -> Message:
        """`context` is a list for a digest: those of its members."""
        message = self._kind_of_message(
            self._signer.message_id(delivery_id), self._channel, to.address, "", type=type, priority=priority
        )
        events = context if isinstance(context, list) else [context]
        if not events:
            raise Undeliverable(Status.CANCELLED, "all that it gathered was cancelled or had expired")
        if self._channel is Channel.NOTIFIER:
            ids = {"id": message.id, "notifier": to.address}
            message.text = json.encode(ids | events[0] | ids).decode()
            return message
        for event in events:
            if extras := event.pop(EXTRAS, None):
                self._add_extras(message, extras, digest=len(events) > 1)
        links = self._add_links(message, kind) if self._public_url else None
        if kind.sender:
            message.sender = kind.sender.sms if self._channel is Channel.SMS else kind.sender.email
            message.sender_name = kind.sender.name
        message.track_clicks = kind.track_clicks
        if len(events) == 1:
            values = links | events[0] if links else events[0]
        else:
            items = Rendered.listing(
                [self._render(type, to.locale, (links or {}) | event) for event in events]
            )
            values = {**(links or {}), "count": len(events), "items": items, "events": events}
            type = f"{type}_DIGEST"
        if isinstance(message, Draft):
            subject, message.bodies = self._draft(type, to.locale, values)
        else:
            content = self._render(type, to.locale, values)
            subject, message.text, message.html = content.subject, content.text, content.html
        if subject:
            message.subject = " ".join(subject.split())  # a line break in a value must not reach a header
        return message

    def _add_extras(self, message: Message, extras: dict[str, Any], *, digest: bool) -> None:
        message.trace = extras.get("trace")
        if "problem" in extras:
            raise Undeliverable(Status.FAILED, extras["problem"])
        if self._channel is Channel.EMAIL:
            message.attachments = [
                *message.attachments,
                *(Attachment(*each) for each in extras.get("attachments", ())),
            ]
            message.reply_to = None if digest else extras.get("reply_to")
        elif not digest:
            message.data = extras.get("data")

    def _add_links(self, message: Message, kind: NotificationType) -> dict[str, Any] | None:
        """Returns those that a template may use."""
        if self._channel is Channel.PUSH:
            url = f"{self._public_url}{self._signer.acknowledge_path(message.id)}"
            message.data = {**(message.data or {}), "beacon_ack": url}
        elif self._channel is Channel.EMAIL and not (kind.is_transactional or kind.mandatory):
            path = self._signer.unsubscribe_path(self._signer.address_hash(self._channel, message.to))
            url = f"{self._public_url}{path}"
            message.headers = {
                "List-Unsubscribe": f"<{url}>",
                "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
            }
            return {"unsubscribe_url": url}
        return None

    def _render(self, type: str, locale: str | None, context: dict[str, Any]) -> Content:
        template = self._template(type, locale)
        try:
            content = template.render(context)
        except Exception as error:
            raise Undeliverable(Status.FAILED, f"the template raised {describe(error)}") from None
        if not (content.text or content.html):
            raise Undeliverable(Status.FAILED, _NO_TEXT)
        return content

    def _draft(
        self, type: str, locale: str | None, context: dict[str, Any]
    ) -> tuple[str, tuple[Pieces, Pieces]]:
        template = self._template(type, locale)
        if template.__class__ is not Template:  # a subclass may render in its own way
            content = self._render(type, locale, context)
            return content.subject, (Pieces((content.text,)), Pieces((content.html,)))
        subject, text, html = template.draft(context)
        if text.is_empty() and html.is_empty():
            raise Undeliverable(Status.FAILED, _NO_TEXT)
        return subject, (text, html)

    def _template(self, type: str, locale: str | None) -> Renderer:
        if (type, locale) not in self._found:
            try:
                self._found[type, locale] = self._templates.resolve(type, self._channel, locale)
            except Exception as error:
                self._found[type, locale] = error
        found = self._found[type, locale]
        if found is None:
            raise NotKnownYet(f"no {self._channel} template for {type}")
        if isinstance(found, Exception):
            raise found.with_traceback(None)
        return found
