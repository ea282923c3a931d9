"""`beacon items serve`: an RSGI application that answers all the requests that are waiting with one query."""

import asyncio
import logging
from typing import Any

from beacon.errors import describe
from beacon.json_answers import HEADERS, NO_DATABASE, NO_ITEM, error_json
from beacon.watch.items import Items

log = logging.getLogger(__name__)

Answer = tuple[int, str]


class ItemServer:
    """A request joins only a query that has yet to start, so it sees whatever committed before it came."""

    def __init__(self, items: Items) -> None:
        self._items = items
        self._waiting: list[tuple[str, asyncio.Future[Answer]]] = []
        self._failing = False

    async def __rsgi__(self, scope: Any, protocol: Any) -> None:
        if scope.method not in ("GET", "HEAD"):
            protocol.write_str(405, [*HEADERS, ("allow", "GET, HEAD")], error_json("only GET is served"))
            return
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_all)
        answer: asyncio.Future[Answer] = loop.create_future()
        self._waiting.append((scope.path[1:], answer))
        status, body = await answer
        protocol.write_str(status, HEADERS, body)

    def _answer_all(self) -> None:
        """The query blocks the loop on purpose: all that could run meanwhile would wait for the next query."""
        waiting, self._waiting = self._waiting, []
        found: dict[str, str | None] = {}
        try:
            found = self._items.as_json({id for id, _ in waiting})
            self._failing = False
        except Exception as error:
            if not self._failing:
                log.error("Items can't be read: %s", describe(error))
            self._failing = True
        otherwise = (503, NO_DATABASE) if self._failing else (404, NO_ITEM)
        for id, answer in waiting:
            if not answer.cancelled():
                answer.set_result((200, text) if (text := found.get(id)) else otherwise)
