import pytest

from tests.faults.faults import faults_of
from tests.faults.judge import Copy, Doubt, unexcused
from tests.faults.runner import Plan, run
from tests.faults.workload import KINDS

EMAIL = tuple(kind for kind in KINDS if kind.channels == ("email",))


def plan(*only, **more):
    return Plan(600 * len(only), len(only), only=only, **more)


@pytest.mark.parametrize("backend", ["redis", "postgresql", "rabbitmq"])
def test_no_fault_loses_a_notification_or_repeats_more_than_was_in_flight(tmp_path, backend):
    verdict = run(plan(*faults_of(backend), backend=backend), tmp_path)
    assert verdict.broken == {}
    assert verdict.figures["notifications committed"] >= 600 * len(faults_of(backend))
    assert verdict.figures["notifications rolled back"] > 0
    assert verdict.figures["duplicates"] > 0, "the faults met no request in flight"


def test_with_receipts_nothing_is_repeated(tmp_path):
    faults = "kill_child", "kill_worker_and_flush_redis", "accept_and_hang", "accept_and_reset"
    verdict = run(plan(*faults, receipts=True, kinds=EMAIL), tmp_path)
    assert verdict.broken == {}
    assert verdict.figures["in flight at the faults"] > 0
    assert verdict.figures["duplicates"] == 0


def test_sigterm_repeats_nothing_whether_it_reaches_the_main_process_or_the_whole_group(tmp_path):
    verdict = run(plan("terminate_worker", "terminate_group"), tmp_path)
    assert verdict.broken == {}
    assert (verdict.figures["duplicates"], verdict.figures["leases that ran out"]) == (0, 0)


@pytest.mark.parametrize(
    ("setting", "broken", "patience", "rules"),
    [
        ("resolver", "PreferencesThatSwitchOffRescue", 6, {"lost", "without a final status"}),
        ("dedup-store", "NoMarks", 45, {"repeated though not in flight"}),
    ],
    ids=["the lease rescue", "the dedup marks"],
)
def test_the_suite_catches_a_build_without(tmp_path, setting, broken, patience, rules):
    settings = {setting: f"tests.faults.sabotage:{broken}"}
    verdict = run(plan("kill_child", kinds=EMAIL, settings=settings, patience=patience), tmp_path)
    assert set(verdict.broken) == rules


def test_a_fault_excuses_only_its_own_arrivals_and_only_up_to_its_limit():
    first, second, other = (Copy(key, "sms", "twilio", 0) for key in "abc")
    assert unexcused([first, other], [Doubt({first, second}, 2)]) == [other]
    assert unexcused([first, second], [Doubt({first, second}, 1)]) == [second]
