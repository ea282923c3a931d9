"""The fake providers, and what they were given."""

import math
import re
from dataclasses import dataclass, field
from datetime import datetime

from beacon.addresses import normalise
from beacon.enums import Channel
from beacon.message import Message, Outcome, Verdict
from beacon.settings import Settings


@dataclass(frozen=True, slots=True)
class Sent:
    """A message that a provider took."""

    key: str
    user_id: str | None
    type: str
    channel: Channel
    provider: str
    to: str
    subject: str
    text: str
    html: str
    at: datetime
    message: Message = field(repr=False)
    """All that the provider was given: attachments, headers, push data."""

    @property
    def code(self) -> str:
        """The one run of 4 to 10 digits in its text."""
        __tracebackhide__ = True
        codes: set[str] = set(re.findall(r"\b\d{4,10}\b", self.text or self.html))
        if len(codes) != 1:
            raise AssertionError(f"expected one code of 4 to 10 digits, and found {len(codes)} in: {self}")
        return codes.pop()

    def is_to(self, address: str) -> bool:
        try:
            return self.to == normalise(self.channel, address)
        except ValueError:  # an address of another channel
            return False

    def __str__(self) -> str:
        user = f" (user {self.user_id})" if self.user_id else ""
        content = " ".join(repr(part) for part in (self.subject, self.text or self.html) if part)
        return f"{self.key}: {self.type} by {self.channel} to {self.to}{user}: {content}"


@dataclass
class _Fault:
    channel: Channel | None
    provider: str | None
    verdict: Verdict
    times: float


class FakeProviders:
    """One for each provider in the settings, under its name. No credential is read."""

    def __init__(self, settings: Settings) -> None:
        self.names = {channel: [channel.value] for channel in settings.channels} | {
            channel: [_name(values["name"]) for values in roles.by_role().values()]
            for channel, roles in settings.providers.items()
        }
        self.faults: list[_Fault] = []

    def fail(
        self, channel: Channel | None, provider: str | None, verdict: Verdict, times: int | None
    ) -> None:
        names = [name for each, names in self.names.items() if channel in (None, each) for name in names]
        if not names or (provider and provider not in names):
            known = ", ".join(f"{name} ({each})" for each, names in self.names.items() for name in names)
            raise ValueError(f"there is no such provider to fail: the settings have {known}")
        self.faults.append(_Fault(channel, provider, verdict, math.inf if times is None else times))

    def answer(self, provider: str, message: Message) -> Outcome:
        for fault in self.faults:
            if (
                fault.times > 0
                and fault.channel in (None, message.channel)
                and fault.provider in (None, provider)
            ):
                fault.times -= 1
                return Outcome(fault.verdict, f"{provider}: told to fail ({fault.verdict})")
        return Outcome(Verdict.SENT)


def _name(given: object) -> str:
    if isinstance(given, str):
        return given.rpartition(":")[2]
    return str(getattr(given, "name", None) or getattr(given, "__name__", type(given).__name__))
