"""One notification for many users."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from beacon.awaiting import awaited
from beacon.enums import Status
from beacon.errors import BeaconError, ConfigError, InvalidRequest
from beacon.message import Message
from beacon.payload import Audience
from beacon.request import MAX_KEY_LENGTH, Request, identifier, notification_id
from beacon.units import per_second

if TYPE_CHECKING:
    from beacon.ports import UserBatchSource

MAX_LISTED_USERS = 100_000
PAGE = 4000

Member = tuple[str, Any]
"""A user's id, and what the source gave as their own context."""


@dataclass(slots=True, kw_only=True)
class BroadcastRequest(Request):
    audience: str | Collection[str] | None = field(default=None, repr=False)
    """None for all users, or the name of an audience, both from the `user-source`; or a list of user ids."""
    pace: str | None = None
    """The most users to begin, such as 500/s."""

    def packed_audience(self) -> Audience:
        try:
            pace = per_second(self.pace) if self.pace is not None else None
        except ValueError as error:
            raise InvalidRequest(f"pace: {error}") from None
        if pace == 0:
            raise InvalidRequest("pace must be above zero")
        if self.audience is None or isinstance(self.audience, str):
            return Audience(
                None if self.audience is None else identifier(self.audience, "audience"), None, pace
            )
        if (
            not isinstance(self.audience, Collection)
            or isinstance(self.audience, bytes)
            or len(self.audience) > MAX_LISTED_USERS
        ):
            raise InvalidRequest(
                f"audience must be a name, or a list of at most {MAX_LISTED_USERS:,} user ids"
            )
        return Audience(None, sorted({identifier(each, "a user id") for each in self.audience}), pace)


@dataclass(frozen=True, slots=True)
class BroadcastPreview:
    users: int
    samples: list[Message]


@dataclass(frozen=True, slots=True)
class BroadcastProgress:
    key: str
    status: Status
    """CREATED while it pages through users, and SENT once each has a notification."""
    users: int
    """How many have been paged through."""
    waiting: int
    """Users whose notification isn't fanned out yet."""
    deliveries: dict[Status, int]
    reason: str | None = None
    """Why paging is held up, or ended."""


def page(audience: Audience, source: "UserBatchSource | None", after: str | None, limit: int) -> list[Member]:
    """The users after the one given. Only an empty page is the end."""
    if audience.user_ids is not None:
        start = bisect_right(audience.user_ids, after) if after is not None else 0
        return [(user_id, None) for user_id in audience.user_ids[start : start + limit]]
    if source is None:
        raise ConfigError("user-source: set this key, or give the broadcast a list of user ids")
    members = list(map(_member, islice(awaited(source.page(audience.name, after, limit)), limit)))
    if members and members[-1][0] == after:
        raise BeaconError("a page that didn't move on: page() must return the users after the one given")
    return members


def _member(found: object) -> Member:
    """An id, or a row of an id and perhaps a context, as a driver or an ORM returns it."""
    match found:
        case [user_id, own]:
            return identifier(user_id, "a user id"), own
        case [user_id]:
            found = user_id
    return identifier(found, "a user id"), None


def member_key(key: str, user_id: str) -> str:
    """The key of one user's notification, which also keeps a user who is listed twice from hearing twice."""
    whole = f"{key}/{user_id}"
    return whole if len(whole) <= MAX_KEY_LENGTH else f"{key[:200]}/{notification_id(whole)}"
