"""What every built-in provider is made of."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, ClassVar, Protocol, runtime_checkable

from msgspec import Struct
from pydantic import AfterValidator, Field, PositiveInt, SecretStr

from beacon.enums import Channel
from beacon.errors import BadSignature
from beacon.message import Message, Outcome
from beacon.options import Options, PerSecond, Seconds, Url
from beacon.receipt import Receipt


def _one_word(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be printable ASCII with no spaces, and not empty")
    return SecretStr(text)


Credential = Annotated[SecretStr, AfterValidator(_one_word)]
"""A secret that is safe in a header. The line end that a secrets file leaves on it is dropped."""


class ProviderOptions(Options):
    """The keys that every provider takes."""

    name: str
    base_url: Url | None = None
    timeout: Seconds = 10.0
    max_in_flight: PositiveInt = 500
    rate_limit: PerSecond | None = None


class EmailOptions(ProviderOptions):
    """The keys that the built-in email providers share."""

    from_email: Annotated[str, Field(pattern=r"^[^@\s<>]+@[^@\s<>]+$")]
    from_name: Annotated[str, Field(pattern=r"^[^\r\n]*$")] | None = None

    def sender_of(self, message: Message) -> tuple[str | None, str]:
        """The name and the address that the message comes from."""
        return message.sender_name or self.from_name, message.sender or self.from_email


class BlockingOptions(ProviderOptions):
    """For a provider that takes a thread for each message in flight."""

    max_in_flight: PositiveInt = 16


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


class Webhook(Struct):
    """A provider's POST to us."""

    url: str
    """As the provider saw it: under `public-url`, with the query as it came."""
    headers: Mapping[str, str]
    """Looked up in any letter case."""
    body: bytes


class AccessToken(Struct):
    value: SecretStr
    lifetime: float
    """In seconds."""


class TokenExchange(Protocol):
    """How to get a short-lived bearer token, without I/O."""

    def build(self) -> HttpRequest: ...

    def read(self, response: HttpResponse) -> AccessToken | Outcome:
        """The token, or else the outcome of the messages that were waiting for it."""


class HttpProvider(ABC):
    """A provider's protocol, without I/O. Built as `cls(options, webhook_url)`.

    `webhook_url` is where this provider's receipts reach us, or None if they can't.
    """

    name: ClassVar[str]
    channel: ClassVar[Channel]
    options_type: ClassVar[type[ProviderOptions]] = ProviderOptions
    token_exchange: TokenExchange | None = None
    """When set, the engine adds an `Authorization` header to each request."""
    echoes_id: ClassVar[bool] = True
    """Whether its receipts carry `Message.id`. If not, they are matched by the provider's own id."""
    throttles_by_address: ClassVar[bool] = False
    """Whether a 429 may be about one address, so that a few of them shouldn't hold back the others."""
    webhook_reply: ClassVar[tuple[str, str]] = ("text/plain", "")
    """The media type and the body of our answer to a webhook that was stored."""

    def __init__(self, options: ProviderOptions, webhook_url: str | None) -> None:
        self.options = options
        self.webhook_url = webhook_url

    @abstractmethod
    def build(self, message: Message) -> HttpRequest: ...

    @abstractmethod
    def classify(self, response: HttpResponse) -> Outcome: ...

    @property
    def expects_receipts(self) -> bool:
        """Whether it is set up so that a receipt can settle a send that got no answer."""
        return False

    def read_receipts(self, webhook: Webhook) -> list[Receipt]:
        """Verify and parse a webhook. Raises BadSignature unless it is surely from the provider."""
        raise BadSignature(f"{self.name} sends no receipts")


class BlockingProvider(ABC):
    """A provider on a blocking library, whose keys are checked. Built as `cls(options)`."""

    name: ClassVar[str]
    channel: ClassVar[Channel]
    options_type: ClassVar[type[ProviderOptions]] = BlockingOptions

    @abstractmethod
    def send(self, message: Message) -> Outcome: ...


@runtime_checkable
class NotificationProvider(Protocol):
    """A host's own provider. `send` may block, and is called from several threads at once."""

    def send(self, message: Message) -> Outcome | str | None:
        """Return an outcome; or, for a message that was taken, its id or None."""


Report = Callable[[Message, Outcome], None]


class Transport(Protocol):
    """Carries messages to one provider, on threads of its own."""

    def start(self, messages: Sequence[Message], deadline: float, report: Report) -> None:
        """Begin sending and return at once. `report` is called exactly once a message, from any thread.

        No request begins after `deadline`, a `time.monotonic()` value (such a message is reported as
        TRANSIENT), and each is reported within the provider's time-out of its beginning.
        """
