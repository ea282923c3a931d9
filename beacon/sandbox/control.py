"""The endpoints for people and for other processes: the page, the records, the faults and the receipts."""

from collections.abc import Callable
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from beacon.errors import InvalidRequest
from beacon.sandbox import page
from beacon.sandbox.inbox import Filter
from beacon.sandbox.provider import json_response
from beacon.sandbox.server import Server


class Control:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._inbox = server.inbox

    def routes(self) -> list[web.RouteDef]:
        endpoints: list[tuple[str, str, Handler]] = [
            ("GET", "/", self._page),
            ("GET", "/messages", self._messages),
            ("GET", "/refusals", self._refusals),
            ("GET", "/requests", self._requests),
            ("GET", "/pending", self._pending),
            ("POST", "/faults", partial(self._command, self._server.add_fault)),
            ("POST", "/receipts", partial(self._command, self._server.post_receipts_to)),
            ("POST", "/reports", partial(self._command, self._server.report)),
            ("POST", "/texts", partial(self._command, self._server.text_back)),
            ("DELETE", "/faults", self._recover),
            ("DELETE", "/messages", self._clear),
        ]
        return [web.route(method, path, _guarded(handler)) for method, path, handler in endpoints]

    async def _page(self, request: web.Request) -> web.Response:
        return page.render(self._inbox)

    async def _messages(self, request: web.Request) -> web.Response:
        return json_response(self._inbox.find(Filter(**_query(request, *Filter.__struct_fields__))))

    async def _refusals(self, request: web.Request) -> web.Response:
        return json_response(self._inbox.refusals())

    async def _requests(self, request: web.Request) -> web.Response:
        return json_response({"requests": self._inbox.requests(**_query(request, "provider", "to"))})

    async def _pending(self, request: web.Request) -> web.Response:
        _query(request)
        return json_response({"receipts": self._server.courier.pending, "in_flight": self._server.in_flight})

    async def _command(self, obey: Callable[[object], None], request: web.Request) -> web.Response:
        # A page from another site can post a form here, but not JSON.
        if request.content_type != "application/json":
            return json_response({"error": "Send the body as application/json."}, 415)
        try:
            fields = msgspec.json.decode(await request.read())
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InvalidRequest(f"The body is not JSON: {error}") from None
        obey(fields)
        return web.Response(status=204)

    async def _recover(self, request: web.Request) -> web.Response:
        self._server.recover(_query(request, "provider").get("provider"))
        return web.Response(status=204)

    async def _clear(self, request: web.Request) -> web.Response:
        _query(request)
        self._server.clear()
        return web.Response(status=204)


def _query(request: web.Request, *allowed: str) -> dict[str, str]:
    for name in request.query:
        if name not in allowed:
            raise InvalidRequest(f"Unknown parameter {name!r}: this takes {', '.join(allowed) or 'none'}")
    return dict(request.query)


def _guarded(handler: Handler) -> Handler:
    async def guarded(request: web.Request) -> web.StreamResponse:
        # Otherwise a site that points its own name at 127.0.0.1 could read the messages.
        if request.host.partition(":")[0].lower() not in ("127.0.0.1", "localhost"):
            return json_response({"error": "Open the sandbox as 127.0.0.1 or localhost."}, 403)
        try:
            return await handler(request)
        except InvalidRequest as error:
            return json_response({"error": str(error)}, 400)

    return guarded
