"""Which deliveries a notification becomes."""

from collections.abc import Container, Sequence
from zlib import crc32

from beacon.addresses import MAX_PUSH_TOKENS, normalise
from beacon.catalog import NotificationType
from beacon.enums import Channel, Status
from beacon.errors import InvalidRequest
from beacon.payload import Contact, Destination
from beacon.preference import NotificationPreference
from beacon.quiet_hours import window

Person = NotificationPreference | Contact

NEXT_STEP = "waiting to see whether an earlier channel gets through"

_FIELDS = {
    Channel.SMS: "phone",
    Channel.EMAIL: "email",
    Channel.PUSH: "push_tokens",
    Channel.INBOX: "user_id",
    Channel.CHAT: "chat",
    Channel.NOTIFIER: "notifier",
}


class Undeliverable(Exception):
    """The end of a notification or of a delivery, before any provider is called."""

    def __init__(self, status: Status, reason: str) -> None:
        self.status = status
        self.reason = reason


class NotKnownYet(Undeliverable):
    """A type or a template that this worker lacks, perhaps only because a roll-out hasn't reached it."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.FAILED, reason)


def fan_out(
    channels: Sequence[Channel],
    person: Person | None,
    served: Container[Channel],
    now: float,
    type: str = "",
    kind: NotificationType | None = None,
) -> list[tuple[Channel, Destination | Undeliverable]]:
    """One entry for each address on each channel that is enabled and has a provider."""
    if person is None:
        raise Undeliverable(Status.FAILED, "unknown user")
    routes: list[tuple[Channel, Destination | Undeliverable]] = []
    skipped = []
    for channel in channels:
        try:
            addresses = _addresses(channel, person, type, kind)
        except Undeliverable as why:
            if why.status is Status.FAILED and channel in served:
                routes.append((channel, why))
            else:
                skipped.append(why)
        else:
            if channel in served:
                routes += [
                    (channel, _destination(channel, each, addresses, person, now)) for each in addresses
                ]
            else:
                skipped.append(Undeliverable(Status.FAILED, f"no provider for {channel}"))
    if not routes:
        failed = any(why.status is Status.FAILED for why in skipped)
        reason = "; ".join(why.reason for why in skipped) or "the channel list is empty"
        raise Undeliverable(Status.FAILED if failed else Status.SUPPRESSED, reason)
    return routes


def refresh(
    channel: Channel,
    old: Destination,
    person: Person | None,
    now: float,
    type: str = "",
    kind: NotificationType | None = None,
) -> Destination:
    """A delivery's destination after its user was resolved again."""
    if person is None:
        raise Undeliverable(Status.FAILED, "unknown user")
    addresses = _addresses(channel, person, type, kind)
    if old.address in addresses:
        return _destination(channel, old.address, addresses, person, now)
    # Each sibling whose address is gone takes a different new one, so no device hears twice.
    known = old.siblings or (_checksum(old.address),)
    current = {_checksum(address): address for address in addresses}
    gone = [checksum for checksum in known if checksum not in current]
    new = [address for checksum, address in current.items() if checksum not in known]
    heir = dict(zip(gone, new, strict=False)).get(_checksum(old.address))
    if heir is None:
        raise Undeliverable(Status.SUPPRESSED, f"the user no longer has this {channel} address")
    return _destination(channel, heir, addresses, person, now)


def _addresses(channel: Channel, person: Person, type: str, kind: NotificationType | None) -> list[str]:
    if isinstance(person, NotificationPreference) and not (
        person.wants(type, channel) or (kind and kind.mandatory)
    ):
        raise Undeliverable(Status.SUPPRESSED, f"the user has turned {channel} off")
    given = getattr(person, _FIELDS[channel], None)
    if not given:
        raise Undeliverable(Status.SUPPRESSED, f"no {channel} address")
    addresses: dict[str, None] = {}
    problem = ""
    for address in person.push_tokens[-MAX_PUSH_TOKENS:] if channel is Channel.PUSH else [given]:
        try:
            addresses[normalise(channel, address)] = None
        except InvalidRequest as error:
            problem = str(error)
    if not addresses:
        raise Undeliverable(Status.FAILED, problem)
    return list(addresses)


def _destination(
    channel: Channel, address: str, addresses: list[str], person: Person, now: float
) -> Destination:
    if channel is Channel.INBOX:  # it wakes nobody, so it keeps no quiet hours
        return Destination(address, now, str(person.locale) if person.locale else None)
    quiet = None
    if isinstance(person, NotificationPreference):
        quiet = window(person.quiet_hours_start, person.quiet_hours_end)
    siblings = tuple(map(_checksum, addresses)) if len(addresses) > 1 else ()
    locale, zone = person.locale, person.timezone
    return Destination(
        address, now, str(locale) if locale else None, str(zone) if zone else None, quiet, siblings
    )


def _checksum(address: str) -> int:
    return crc32(address.encode())
