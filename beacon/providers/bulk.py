"""Providers that take many messages in one quick, blocking write."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import Report
from beacon.providers.blocking import verdict_on
from beacon.providers.transport import raised, tell, too_late


class BulkProvider(ABC):
    """It is its own `Transport`."""

    name: str

    @abstractmethod
    def send_all(self, messages: Sequence[Message]) -> None:
        """Take them all, or raise. It must keep to a time-out of its own."""

    def send(self, message: Message) -> None:
        self.send_all([message])

    def start(self, messages: Sequence[Message], deadline: float, report: Report) -> None:
        def run() -> None:
            outcome = self._write(messages) if time.monotonic() < deadline else too_late(self.name)
            for message in messages:
                tell(report, message, outcome)

        threading.Thread(target=run, name=f"beacon-{self.name}", daemon=True).start()

    def _write(self, messages: Sequence[Message]) -> Outcome:
        try:
            self.send_all(messages)
        except Exception as error:
            return raised(verdict_on(error), self.name, "writing", error)
        return Outcome(Verdict.SENT)
