"""What every built-in provider is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Protocol

from msgspec import Struct
from pydantic import PositiveInt

from beacon.enums import Channel
from beacon.message import Message, Outcome
from beacon.options import Options, PerSecond, Seconds, Url


class ProviderOptions(Options):
    """The keys that every provider takes."""

    name: str
    base_url: Url | None = None
    timeout: Seconds = 10.0
    max_in_flight: PositiveInt = 500
    rate_limit: PerSecond | None = None


class HttpRequest(Struct, gc=False):
    """A POST."""

    url: str
    """Already percent-encoded."""
    headers: Mapping[str, str]
    body: bytes


class HttpResponse(Struct, gc=False):
    status: int
    headers: Mapping[str, str]
    """Looked up in any letter case."""
    body: bytes


class HttpProvider(ABC):
    """A provider's protocol, without I/O. Built as `cls(options, webhook_url)`.

    `webhook_url` is where this provider's receipts reach us, or None if they can't.
    """

    name: ClassVar[str]
    channel: ClassVar[Channel]
    options_type: ClassVar[type[ProviderOptions]]

    @abstractmethod
    def build(self, message: Message) -> HttpRequest: ...

    @abstractmethod
    def classify(self, response: HttpResponse) -> Outcome: ...


class Transport(Protocol):
    """Carries messages to one provider, on threads of its own."""

    def start(
        self, messages: Sequence[Message], deadline: float, report: Callable[[Message, Outcome], None]
    ) -> None:
        """Begin sending and return at once. `report` is called exactly once a message, from any thread.

        No request begins after `deadline`, a `time.monotonic()` value (such a message is reported as
        TRANSIENT), and each is reported within the provider's time-out of its beginning.
        """
