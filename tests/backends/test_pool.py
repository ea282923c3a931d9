import os
import sys
import time
from contextlib import closing, suppress

import pytest

from beacon.embedded import wait_until
from beacon.pipeline.duties import Limits
from beacon.worker.pool import Pool

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def work(job):
    if job == "die":
        os._exit(1)
    if job in ("hang", "refuse"):
        with suppress(TimeoutError):
            time.sleep(60)
        time.sleep(60 if job == "refuse" else 0)
    return os.getpid()


@pytest.mark.parametrize(
    ("job", "survives"), [("work", True), ("hang", True), ("refuse", False), ("die", False)]
)
def test_a_job_that_hangs_is_interrupted_and_a_process_that_dies_or_refuses_is_replaced(job, survives):
    def run(job):
        results = []
        assert pool.start(job, Limits(0.3, 1.5))
        assert not pool.start("another", Limits(1, 1))
        wait_until(lambda: results.extend(pool.wait(0.05)) or not pool.running, 10)
        return results

    with closing(Pool(1, work)) as pool:
        first = run("work")
        assert run(job) == (first if survives else [])
        [pid] = run("work")
        assert ([pid] == first) is survives


def test_the_words_of_an_exit_in_a_job_reach_no_log(capfd, caplog):
    with closing(Pool(1, sys.exit)) as pool:
        pool.start("no such user: ada@example.com", Limits(5, 10))
    assert "died, and is replaced" in caplog.text
    assert "ada@" not in caplog.text + "".join(capfd.readouterr())
