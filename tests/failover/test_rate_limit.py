from bisect import bisect_left

import pytest

from beacon import Status
from tests.failover.steps import HIGH, MEDIUM, delivery, send_texts

LIMIT = 100


@pytest.fixture(scope="module")
def limited(make_system):
    def providers(system):
        section = system.sandbox.providers(system.folder)
        section["sms"]["primary"]["rate-limit"] = f"{LIMIT}/s"
        return section

    with make_system(providers=providers) as system:
        system.start_workers("--loglevel", "info", count=2)
        for worker in system.workers:
            worker.wait_for_log("ready.")
        yield system


def test_the_limit_holds_across_two_workers_and_high_gets_the_first_calls(limited):
    sandbox = limited.sandbox
    # Commits that are apart make batches of their own, for both workers to take.
    bulk = []
    for number in range(6):
        bulk += send_texts(limited, 100, MEDIUM)
        sandbox.wait_for(10 * (number + 1))
    urgent = send_texts(limited, 100, HIGH)
    messages = sandbox.wait_for(700, timeout=40)

    texts = [message.text for message in messages]
    assert sorted(texts) == sorted(bulk + urgent)
    assert {delivery(limited, key, Status.SENT).attempts for key in bulk[::20]} == {1}

    # Calls that began in good time may arrive together, so this looks at three seconds, with some slack.
    times = [message.at for message in messages]
    assert max(bisect_left(times, at + 3) - index for index, at in enumerate(times)) <= 3.3 * LIMIT

    places = sorted(map(texts.index, urgent))
    assert places[-1] < 600, "bulk work was still waiting"
    assert places[-1] - places[0] < 130, "an even share for each batch would spread them over 200 or more"
