"""On a busy machine the sandbox itself may stall until requests time out. That is a provider's fault too."""

import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.faults.faults import LATENCY, TIMEOUT

_PROBE_EVERY = 0.05


@contextmanager
def repeating(action):
    """Call `action`, which waits a moment each time, over and over on a thread."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def watching(sandbox):
    """Gives a list that gains, for each stall, the span of time in which its requests were recorded."""
    spans = []

    def probe():
        began = time.time()
        time.sleep(_PROBE_EVERY)
        # A new connection each time, since a busy sandbox is slowest to accept those.
        with closing(HTTPConnection(urlsplit(sandbox.url).netloc)) as connection:
            connection.request("GET", "/requests")
            connection.getresponse().read()
        if time.time() - began > TIMEOUT / 2:
            spans.append((began - LATENCY, time.time() + TIMEOUT / 4))  # it has a backlog to read

    with repeating(probe):
        yield spans
