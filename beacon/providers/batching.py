"""Gathers emails that differ only in their values, so that one request can carry them all."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress
from typing import Annotated, NamedTuple

from pydantic import Field

from beacon.message import Draft, Message, Outcome, Verdict
from beacon.providers.base import EmailOptions, HttpProvider, HttpRequest, HttpResponse

MAX_BYTES = 16 * 1024 * 1024
"""Of a request. The providers take 25 and 30 MB."""
_PARTS = 8
"""Three rounds find a bad address among 500, and a batch that is all bad costs little more than singles."""
_ABOUT_ONE_MESSAGE = frozenset({Verdict.REJECTED, Verdict.BAD_ADDRESS, Verdict.OPTED_OUT, Verdict.NO_ROUTE})


class BatchOptions(EmailOptions):
    max_batch: Annotated[int, Field(ge=1, le=1000)] = 1000


class Body(NamedTuple):
    """The text that a batch shares. Between each two pieces goes the value with that gap's number."""

    pieces: list[str]
    gaps: list[int]

    def tagged(self, tags: Sequence[str]) -> str:
        pairs = zip(self.gaps, self.pieces[1:], strict=True)
        return self.pieces[0] + "".join(tags[gap] + piece for gap, piece in pairs)


class Batch(NamedTuple):
    """Emails to different addresses, alike but for their ids, subjects, headers' values and `values`."""

    messages: Sequence[Draft]
    values: Sequence[tuple[str, ...]]
    """A row for each message."""
    text: Body
    html: Body

    def in_parts_of(self, size: int) -> "Iterator[Batch | Message]":
        for start in range(0, len(self.messages), size):
            messages, values = self.messages[start : start + size], self.values[start : start + size]
            yield self._replace(messages=messages, values=values) if len(messages) > 1 else messages[0]

    def split(self) -> "Iterator[Batch | Message]":
        return self.in_parts_of(-(-len(self.messages) // _PARTS))


class BatchProvider(HttpProvider):
    """An email provider that fills in each recipient's values itself. It takes a batch whole or not at all."""

    options: BatchOptions

    @abstractmethod
    def fitting(self, batch: Batch) -> list[bool]:
        """For each message, whether it would arrive just as it does when sent alone."""

    @abstractmethod
    def build_batch(self, batch: Batch) -> HttpRequest: ...

    def must_share(self, message: Message) -> Hashable:
        """What else a request can say only once."""
        return None

    def may_take_fewer(self, response: HttpResponse, outcome: Outcome) -> bool:
        """Whether a batch was refused for its size, or for some of its messages."""
        return outcome.verdict in _ABOUT_ONE_MESSAGE


def gather(provider: BatchProvider, messages: Sequence[Message]) -> Iterator[Batch | Message]:
    """What to send in each request."""
    groups: dict[Hashable, list[Draft]] = defaultdict(list)
    repeats: dict[str, int] = {}
    for message in messages:
        if isinstance(message, Draft) and message.subject:
            repeats[message.to] = repeat = repeats.get(message.to, 0) + 1
            groups[repeat, _likeness(message), provider.must_share(message)].append(message)
        else:
            yield message
    size = min(provider.options.max_batch, provider.options.max_in_flight)
    for group in groups.values():
        if len(group) == 1:
            yield group[0]
            continue
        batch = _merge(group)
        fits = provider.fitting(batch)
        if not all(fits):
            yield from (message for message, fit in zip(group, fits, strict=True) if not fit)
            batch = batch._replace(
                messages=list(compress(group, fits)), values=list(compress(batch.values, fits))
            )
        yield from batch.in_parts_of(size)


def _likeness(message: Draft) -> Hashable:
    """A template's pieces are the same objects in each message, so they are never read."""
    text, html = message.bodies
    return (
        text.pieces,
        html.pieces,
        text.is_empty(),
        html.is_empty(),
        message.sender,
        message.sender_name,
        message.reply_to,
        message.track_clicks,
        tuple(message.attachments),
        tuple(message.headers or ()),
    )


def _merge(messages: list[Draft]) -> Batch:
    """A value that is the same for all becomes shared text, and one that is used twice is sent once."""
    columns: dict[tuple[str, ...], int] = {}
    bodies = []
    for part, first in enumerate(messages[0].bodies):
        body = Body([first.pieces[0]], [])
        rows = [message.bodies[part].values for message in messages]
        for column, piece in zip(zip(*rows, strict=True), first.pieces[1:], strict=True):
            if all_alike(column):
                body.pieces[-1] += column[0] + piece
            else:
                body.gaps.append(columns.setdefault(column, len(columns)))
                body.pieces.append(piece)
        bodies.append(body)
    return Batch(messages, list(zip(*columns, strict=True)) or [()] * len(messages), *bodies)


def all_alike(column: Sequence[str]) -> bool:
    return column[0] == column[-1] and column.count(column[0]) == len(column)
