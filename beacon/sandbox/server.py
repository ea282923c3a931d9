"""The send endpoints: judge a request, record it, and apply the faults."""

import socket
import struct
from contextlib import suppress
from functools import partial

import msgspec
from aiohttp import web

from beacon.errors import InvalidRequest
from beacon.sandbox.faults import Armed, Fail, Fault, Faults, Hang, Reset, Slow
from beacon.sandbox.firebase import Firebase
from beacon.sandbox.inbox import Inbox, Refused
from beacon.sandbox.provider import Accepted, Provider, Refusal, json_response
from beacon.sandbox.sendgrid import SendGrid
from beacon.sandbox.twilio import Twilio

# The first for each channel is its primary in `Sandbox.providers`.
PROVIDERS: tuple[type[Provider], ...] = (Twilio, SendGrid, Firebase)
MAX_BODY_BYTES = 30 * 1024 * 1024


class Server:
    def __init__(self) -> None:
        self.providers = {kind.name: kind() for kind in PROVIDERS}
        self.inbox = Inbox()
        self.faults = Faults()

    def provider(self, name: str) -> Provider:
        if name not in self.providers:
            raise InvalidRequest(
                f"The sandbox has no provider {name!r}: use one of {', '.join(self.providers)}"
            )
        return self.providers[name]

    def add_fault(self, fields: object) -> None:
        try:
            fault: Fault = msgspec.convert(fields, Fault)
        except msgspec.ValidationError as error:
            raise InvalidRequest(f"Not a valid fault: {error}") from None
        self.provider(fault.provider)
        self.faults.add(fault)

    def recover(self, provider: str | None) -> None:
        self.faults.lift(None if provider is None else self.provider(provider).name)

    def clear(self) -> None:
        self.faults.lift(cleared=True)
        self.inbox.clear()

    def routes(self) -> list[web.RouteDef]:
        return [
            route
            for provider in self.providers.values()
            for route in (web.post(provider.path, partial(self._send, provider)), *provider.other_routes())
        ]

    async def _send(self, provider: Provider, request: web.Request) -> web.Response:
        try:
            fields = provider.parse(await request.read())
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
            response = self._decide(provider, addresses, accepted, armed.fault if armed else None)
        if slow and isinstance(slow.fault, Slow):
            await slow.hold(slow.fault.seconds)
        if armed:
            await self._disrupt(request, accepted, armed)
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
        if isinstance(fault, Hang | Reset) and not fault.accept:
            reason = f"The sandbox was told to {type(fault).__name__.lower()}."
            self.inbox.refuse(Refused(provider=provider.name, to=addresses, status=None, reason=reason))
        else:
            self.inbox.accept(accepted.messages)
        return accepted.response

    async def _disrupt(self, request: web.Request, accepted: Accepted, armed: Armed) -> None:
        if isinstance(armed.fault, Reset):
            _drop(request)
        elif isinstance(armed.fault, Hang):
            # A client that gives up cancels this wait, so its message is not accepted later.
            await armed.hold()
            if armed.cleared:
                _drop(request)
            elif not armed.fault.accept:
                self.inbox.accept(accepted.messages)

    def _refuse(self, provider: Provider, addresses: list[str], refusal: Refusal) -> web.Response:
        reason = f"{refusal.field}: {refusal.reason}" if refusal.field else refusal.reason
        self.inbox.refuse(
            Refused(
                provider=provider.name, to=addresses, status=refusal.status, code=refusal.code, reason=reason
            )
        )
        return json_response(provider.error_body(refusal), refusal.status)


def _drop(request: web.Request) -> None:
    if transport := request.transport:
        # Lingering for no time makes the close a TCP reset. The client may have closed the socket first.
        with suppress(OSError):
            connection = transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()
