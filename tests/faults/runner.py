"""One run: a wave of notifications for each fault, which strikes while the wave is being sent."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import psutil

from beacon.embedded import Postgres
from tests.faults import leases, stalls, workload
from tests.faults.faults import FAULTS, LATENCY, LEASE, MAX_IN_FLIGHT, TIMEOUT, Strike, Target, faults_of
from tests.faults.judge import judge
from tests.system import TEMPLATE, System

SETTINGS = {
    "lease": f"{LEASE}s",
    "retry": {"attempts": 100, "first-delay": "200ms", "max-delay": "2s"},
    "breaker": {"cool-down": "1s"},
    "receipt-wait": "8s",
    "types": workload.TYPES,
    "user-source": "tests.faults.audiences:Members",
}

_OPEN = """
SELECT (SELECT count(*) FROM beacon.outbox) + (SELECT count(*) FROM beacon.notification_queue)
     + (SELECT coalesce(sum(cardinality(ids)), 0) FROM beacon.batch)
"""


@dataclass
class Plan:
    notifications: int
    faults: int
    seed: int = 1
    backend: str = "redis"
    receipts: bool = False
    """Turns on receipts, and the fallback providers."""
    only: tuple[str, ...] = ()
    """The faults to draw from, if not all of the backend's. Each is used once before any is used again."""
    kinds: tuple[workload.Kind, ...] = workload.KINDS
    settings: dict = field(default_factory=dict)
    patience: float = 45
    """After the last fault, work is given up once none of it has moved for this long."""


def run(plan, folder, say=print):
    """Play the plan on servers of its own, with logs in `folder`, and return the verdict."""
    extras = {"receipts": plan.receipts, "fallbacks": plan.receipts}
    with (
        _quick_thread_switches(),
        Postgres() as postgres,
        System(folder, postgres, plan.backend, **extras, **SETTINGS | plan.settings) as system,
    ):
        _start(system)
        host = workload.Host(system)
        strikes = []
        with ThreadPoolExecutor(1) as thread, stalls.watching(system.sandbox) as stalled:
            for fault, steps, random in _script(plan):
                playing = thread.submit(host.play, steps)
                strikes.append(_strike(system, fault, steps[0], random))
                say(f"{len(strikes)}. {fault.name}, while sending to {strikes[-1].provider}")
                playing.result()
                _let_catch_up(system)
            _drain(system, plan.patience)
        verdict = judge(system, host, strikes, stalled, receipts=plan.receipts)
        ended = [each.log.name for each in (system.beat, *system.workers) if each and not each.running]
        verdict.violations["processes that ended by themselves"] = ended
        return verdict


@contextmanager
def _quick_thread_switches():
    """The sandbox shares this process with the host. Waiting 5 ms for the GIL at each socket call would stall it."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.0001)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _script(plan):
    """The seed fixes the faults, their order and the transactions. The scheduler decides the rest."""
    random = Random(plan.seed)
    names, among = [], plan.only or faults_of(plan.backend)
    for place in range(plan.faults):
        names = names or random.sample(among, len(among))
        size = len(range(place, plan.notifications, plan.faults))
        yield FAULTS[names.pop()], workload.wave(random, size, plan.kinds), Random(random.random())


def _start(system):
    for roles in system.settings["providers"].values():
        for provider in roles.values():
            provider |= {"timeout": f"{TIMEOUT}s", "max-in-flight": MAX_IN_FLIGHT}
            system.sandbox.slow(provider["name"], LATENCY)
    for name in workload.TYPES:
        system.template(name.lower(), TEMPLATE | {"inbox": TEMPLATE["push"]})
    system.configure()
    system.env["PYTHONPATH"] = str(Path(__file__).parents[2])
    leases.start_log(system)
    system.start_workers("--concurrency", "5", count=2)


def _strike(system, fault, bulk, random):
    """Wait until the wave's large transaction is partly sent, and strike whoever is busiest."""
    channel = random.choice([each for each in bulk.kind.channels if each != "inbox"])
    provider = system.settings["providers"][channel]["primary"]["name"]
    enough = len(system.sandbox.find(provider=provider)) + bulk.size * random.uniform(0.2, 0.5)
    with suppress(TimeoutError):  # its fallback may be taking the wave
        system.wait(lambda: len(system.sandbox.find(provider=provider)) >= enough, "the wave", 15)
    worker, child = leases.busiest(system) or _anyone(system)
    began = time.time()
    fault.strike(Target(system, random, worker, child, provider))
    return Strike(fault, provider, began, time.time())


def _anyone(system):
    worker = system.wait(lambda: next((each for each in system.workers if each.children()), None), "a pool")
    return worker, psutil.Process(worker.children()[0])


def _let_catch_up(system):
    """Keep the load to what the machine can do: a backlog of receipts would make them all late."""
    with suppress(TimeoutError):
        system.wait(lambda: system.sandbox.pending_receipts < 200, "the receipts", 10)


def _drain(system, patience):
    """Wait, giving no help, until nothing is open or nothing moves."""
    fewest, moved = float("inf"), time.monotonic()
    while (left := system.sql(_OPEN)[0][0]) and time.monotonic() < moved + patience:
        if left < fewest:
            fewest, moved = left, time.monotonic()
        time.sleep(0.2)
