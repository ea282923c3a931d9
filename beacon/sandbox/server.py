"""The send endpoints: judge a request, record it, and apply the faults."""

import socket
import struct
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from beacon.errors import InvalidRequest
from beacon.sandbox.courier import Courier, Destination, Reply, Report
from beacon.sandbox.faults import Armed, Fail, Fault, Faults, Hang, Reset, Slow
from beacon.sandbox.firebase import Firebase
from beacon.sandbox.inbox import Inbox, Refused
from beacon.sandbox.mailgun import Mailgun
from beacon.sandbox.provider import Accepted, Provider, Refusal
from beacon.sandbox.sendgrid import SendGrid
from beacon.sandbox.termii import Termii
from beacon.sandbox.twilio import Twilio, inbound_text

# The first for each channel is its primary in `Sandbox.providers`, and the second its fallback.
PROVIDERS: tuple[type[Provider], ...] = (Twilio, SendGrid, Firebase, Termii, Mailgun)
MAX_BODY_BYTES = 30 * 1024 * 1024


class Server:
    def __init__(self) -> None:
        self.providers = {kind.name: kind() for kind in PROVIDERS}
        self.inbox = Inbox()
        self.faults = Faults()
        self.courier = Courier()
        self.in_flight = 0

    def provider(self, name: str) -> Provider:
        if name not in self.providers:
            raise InvalidRequest(
                f"The sandbox has no provider {name!r}: use one of {', '.join(self.providers)}"
            )
        return self.providers[name]

    def add_fault(self, fields: object) -> None:
        fault: Fault = _read(fields, Fault, "fault")
        self.provider(fault.provider)
        self.faults.add(fault)

    def post_receipts_to(self, fields: object) -> None:
        self.courier.aim(_read(fields, Destination, "destination"))

    def report(self, fields: object) -> None:
        self.courier.report(_read(fields, Report, "report"))

    def text_back(self, fields: object) -> None:
        reply: Reply = _read(fields, Reply, "text")
        self.courier.send(self.providers[Twilio.name], partial(inbound_text, reply.from_number, reply.text))

    def recover(self, provider: str | None) -> None:
        self.faults.lift(None if provider is None else self.provider(provider).name)

    def clear(self) -> None:
        self.faults.lift(cleared=True)
        self.courier.clear()
        self.inbox.clear()

    def routes(self) -> list[web.RouteDef]:
        return [
            route
            for provider in self.providers.values()
            for route in (web.post(provider.path, partial(self._send, provider)), *provider.other_routes())
        ]

    async def _send(self, provider: Provider, request: web.Request) -> web.Response:
        try:
            fields = await provider.parse(request)
        except web.HTTPRequestEntityTooLarge:
            with self.inbox.request(provider.name, []):
                return self._refuse(provider, [], Refusal(413, f"The body is over {MAX_BODY_BYTES} bytes."))
        addresses = provider.addresses(fields or {})
        with self.inbox.request(provider.name, addresses):
            try:
                accepted = provider.accept(request, fields)
            except Refusal as refusal:
                return self._refuse(provider, addresses, refusal)
            slow = self.faults.take((Slow,), provider.name, addresses)
            armed = self.faults.take((Fail, Hang, Reset), provider.name, addresses)
            fault = armed.fault if armed else None
            taken = len(accepted.messages) if _lets_through(fault) else 0
            self.in_flight += taken
            response = self._decide(provider, addresses, accepted, fault)
        try:
            if slow and isinstance(slow.fault, Slow):
                await slow.hold(slow.fault.seconds)
            if armed:
                await self._disrupt(provider, request, accepted, armed)
        finally:
            self.in_flight -= taken
        return response

    def _decide(
        self, provider: Provider, addresses: list[str], accepted: Accepted, fault: Fault | None
    ) -> web.Response:
        if isinstance(fault, Fail):
            status = fault.status or (provider.statuses.get(fault.code, 400) if fault.code else 503)
            refusal = Refusal(status, "The sandbox was told to fail.", code=fault.code)
            response = self._refuse(provider, addresses, refusal)
            if fault.retry_after is not None:
                response.headers.update(provider.retry_headers(fault.retry_after))
            return response
        if _lets_through(fault):
            self._accept(provider, accepted)
        else:
            reason = f"The sandbox was told to {type(fault).__name__.lower()}."
            self.inbox.refuse(Refused(provider=provider.name, to=addresses, status=None, reason=reason))
        return accepted.response

    def _accept(self, provider: Provider, accepted: Accepted) -> None:
        # Receipts first: whoever sees the message must also see that its receipt is pending.
        self.courier.follow(provider, accepted.messages)
        self.inbox.accept(accepted.messages)

    async def _disrupt(
        self, provider: Provider, request: web.Request, accepted: Accepted, armed: Armed
    ) -> None:
        if isinstance(armed.fault, Reset):
            _drop(request)
        elif isinstance(armed.fault, Hang):
            # A client that gives up cancels this wait, so its message is not accepted later.
            await armed.hold()
            if armed.cleared:
                _drop(request)
            elif not armed.fault.accept:
                self._accept(provider, accepted)

    def _refuse(self, provider: Provider, addresses: list[str], refusal: Refusal) -> web.Response:
        reason = f"{refusal.field}: {refusal.reason}" if refusal.field else refusal.reason
        self.inbox.refuse(
            Refused(
                provider=provider.name, to=addresses, status=refusal.status, code=refusal.code, reason=reason
            )
        )
        return provider.error_response(refusal)


def _read(fields: object, kind: Any, what: str) -> Any:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"Not a valid {what}: {error}") from None


def _lets_through(fault: Fault | None) -> bool:
    return fault is None or (isinstance(fault, Hang | Reset) and fault.accept)


def _drop(request: web.Request) -> None:
    if transport := request.transport:
        # Lingering for no time makes the close a TCP reset. The client may have closed the socket first.
        with suppress(OSError):
            connection = transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()
