"""A provider for development, which prints each message and sends nothing."""

import re
import sys
import threading

from beacon.message import Message

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Console:
    name = "console"

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def send(self, message: Message) -> None:
        heading = f"--- {message.channel} to {message.to} ({message.id})"
        text = "\n".join(part for part in (heading, message.subject, message.text or message.html) if part)
        # A terminal would obey control characters in a user's text.
        text = _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
        with self._lock:
            # Celery turns sys.stdout into its log, where no address or text belongs.
            print(text, file=sys.__stdout__, flush=True)
