"""Keeps a provider's access token fresh."""

import asyncio
from time import monotonic

from beacon.message import Outcome, Verdict
from beacon.providers.base import AccessToken, TokenExchange
from beacon.providers.client import Client
from beacon.providers.transport import raised

_RENEW_EARLY = 300.0
# Long enough for one failed exchange to answer every message that was waiting for it.
_KEEP_FAILURE = 1.0


class Bearer:
    def __init__(self, provider: str, exchange: TokenExchange) -> None:
        self._provider = provider
        self._exchange = exchange
        self._client = Client()
        self._lock = asyncio.Lock()
        self._held: str | Outcome = ""
        self._until = 0.0

    async def header(self, *, refused: str | None = None) -> str | Outcome:
        """The `Authorization` header, or the reason for having none. `refused` is one that earned a 401."""
        # By identity: an exchange may hand out the same token again, and that is still a renewal.
        if refused is self._held:
            self._until = 0.0
        if monotonic() >= self._until:
            async with self._lock:
                if monotonic() >= self._until:
                    await self._renew()
        return self._held

    async def _renew(self) -> None:
        try:
            answer = self._exchange.read(await self._client.post(self._exchange.build()))
        except Exception as error:
            answer = raised(Verdict.TRANSIENT, self._provider, "the token exchange", error)
        if isinstance(answer, AccessToken):
            self._held = f"Bearer {answer.value.get_secret_value()}"
            self._until = monotonic() + max(answer.lifetime - _RENEW_EARLY, answer.lifetime / 2)
        else:
            self._held = answer
            self._until = monotonic() + (answer.retry_after or _KEEP_FAILURE)

    def close(self) -> None:
        self._client.close()
