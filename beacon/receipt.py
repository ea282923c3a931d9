"""What a provider reports after it has taken a message."""

from enum import StrEnum

from msgspec import Struct


class Event(StrEnum):
    SENT = "sent"
    """The provider has the message. Soft bounces and deferrals say this much, too."""
    DELIVERED = "delivered"
    FAILED = "failed"
    """It will not arrive, though the address may be good."""
    BOUNCED = "bounced"
    """The address is dead."""
    COMPLAINED = "complained"
    UNSUBSCRIBED = "unsubscribed"
    OPTED_OUT = "opted out"
    OPTED_IN = "opted in"


class Receipt(Struct, gc=False):
    event: Event
    id: str | None = None
    """The `Message.id` that the provider echoed, if any. It may be another application's."""
    message_id: str | None = None
    """The provider's own id, spelt as in the outcome of the send."""
    address: str | None = None
    """As the provider gave it; a number must have its plus."""
    reason: str = ""
    """Codes and fixed phrases only."""
    dropped: bool = False
    """For a complaint, an unsubscribe or an opt-out: this message was not delivered because of it."""
    token: str | None = None
    """When set, any later receipt from this provider with the same token is ignored."""
