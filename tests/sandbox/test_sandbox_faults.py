import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
import requests

from beacon.errors import InvalidRequest

ADA, BO = "+14155550123", "+14155550124"


@pytest.fixture
def held(sandbox, sms):
    """Start a send, and return its future once the sandbox has the request."""

    def start():
        future = pool.submit(sms)
        while not sandbox.requests() and not future.done():
            time.sleep(0.005)
        return future

    with ThreadPoolExecutor() as pool:
        yield start


def test_failures_are_used_in_order_and_then_run_out(sandbox, sms):
    sandbox.fail("twilio", times=2)
    sandbox.fail("twilio", 429, retry_after=7)
    answers = [sms() for _ in range(4)]
    assert [answer.status_code for answer in answers] == [503, 503, 429, 201]
    assert answers[2].headers["Retry-After"] == "7"
    assert (sandbox.requests(), len(sandbox.received), len(sandbox.refused)) == (4, 1, 3)


def test_a_fault_keeps_to_its_provider_and_address_until_recovery(sandbox, sms):
    sandbox.fail("sendgrid", times=None)
    sandbox.fail("twilio", times=None, to=BO)
    sandbox.recover("sendgrid")
    assert [sms(to).status_code for to in (BO, ADA, BO)] == [503, 201, 503]
    sandbox.recover()
    assert sms(BO).status_code == 201


def test_a_bad_request_does_not_use_up_a_fault(sandbox, sms):
    sandbox.fail("twilio")
    assert [sms(to).status_code for to in ("nonsense", ADA)] == [400, 503]


def test_a_slow_provider_records_at_once_and_answers_late(sandbox, sms):
    sandbox.slow("twilio", 600, times=1)
    with pytest.raises(requests.ReadTimeout):
        sms(timeout=0.2)
    assert len(sandbox.wait_for()) == 1
    assert sms().ok


def test_slowness_adds_to_a_failure(sandbox, sms):
    sandbox.slow("twilio", 0.1)
    sandbox.fail("twilio")
    answer = sms()
    assert answer.status_code == 503
    assert answer.elapsed.total_seconds() > 0.09


@pytest.mark.parametrize("accept", [False, True])
def test_a_hung_request_goes_ahead_on_recovery(sandbox, held, accept):
    sandbox.hang("twilio", accept=accept, times=1)
    answer = held()
    with pytest.raises(TimeoutError):
        answer.result(0.1)
    assert len(sandbox.received) == accept
    sandbox.recover()
    assert answer.result().json()["sid"] == sandbox.received[0].message_id
    assert len(sandbox.received) == 1


def test_a_hung_request_whose_client_gave_up_is_never_accepted(sandbox, sms):
    sandbox.hang("twilio", to=ADA)
    with pytest.raises(requests.ReadTimeout):
        sms(ADA, timeout=0.2)
    sms(BO)
    sandbox.recover()
    sms(BO)
    assert [got.to for got in sandbox.received] == [BO, BO]


@pytest.mark.parametrize("end", ["clear", "stop"])
def test_clearing_or_stopping_disconnects_a_hung_request(sandbox, sms, held, end):
    sandbox.hang("twilio")
    answer = held()
    getattr(sandbox, end)()
    assert isinstance(answer.exception(), requests.ConnectionError)
    sandbox.start()
    assert sandbox.received == []
    assert sms().ok


@pytest.mark.parametrize("accept", [False, True])
def test_a_reset_drops_the_connection(sandbox, sms, accept):
    sandbox.reset("twilio", accept=accept)
    with pytest.raises(requests.ConnectionError, match="reset"):
        sms()
    assert len(sandbox.received) == accept
    assert sms().ok


def test_hundreds_of_requests_can_be_held_at_once(sandbox, twilio, sms):
    async def send_all():
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector) as session:
            url = sms.url.replace("//", f"//{twilio.username}:{twilio.password}@", 1)
            forms = [{"To": ADA, "From": "MyApp", "Body": str(number)} for number in range(300)]
            sends = asyncio.gather(*(session.post(url, data=form) for form in forms))
            await asyncio.to_thread(sandbox.wait_for, 300, 60)
            sandbox.recover()
            return {answer.status for answer in await sends}

    sandbox.hang("twilio", accept=True)
    assert asyncio.run(send_all()) == {201}
    assert len({got.text for got in sandbox.received}) == sandbox.requests() == 300


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda sandbox: sandbox.fail("twillio"), "use one of twilio"),
        (lambda sandbox: sandbox.requests("sms"), "use one of twilio"),
        (lambda sandbox: sandbox.find(channel="mail"), "not a channel"),
        (lambda sandbox: sandbox.fail("twilio", 200), "status"),
        (lambda sandbox: sandbox.hang("twilio", times=0), "times"),
        (lambda sandbox: sandbox.slow("twilio", -1), "seconds"),
    ],
)
def test_a_mistaken_call_names_its_cause(sandbox, mistake, words):
    with pytest.raises(InvalidRequest, match=words):
        mistake(sandbox)
