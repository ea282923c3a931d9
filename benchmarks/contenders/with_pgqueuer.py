"""pgqueuer on asyncpg and uvloop, with aiohttp, in two processes.

The status is pgqueuer's own log row for the job, which it writes in batches. A table of statuses
beside it, or keeping the provider's id, would only slow it.
"""

import asyncio
import base64
import gc
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import aiohttp
import asyncpg
import uvloop
from pgqueuer import Job, Queries, QueueManager

from benchmarks import workload
from benchmarks.contenders import Contender, Trial

# For each process. Batches of 50 and 500, limits of 200 and 2,000, and the default poll of 100 ms
# were slower. No limit was about as fast, but lets the number of open sockets grow with the backlog.
BATCH = 200
IN_FLIGHT = 1000
POLL = timedelta(milliseconds=10)


@contextmanager
def contend(trial: Trial) -> Iterator[Contender]:
    uvloop.run(_load(trial))
    with ExitStack() as stack:
        workers = [stack.enter_context(trial.python(f"pgqueuer-{n}", "-m", __name__)) for n in range(2)]
        for worker in workers:
            worker.wait_for_log("ready")
        yield Contender(
            release=lambda: [worker.signal(signal.SIGUSR1) for worker in workers],
            count_recorded="SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'",
            workers=workers,
        )


async def _load(trial: Trial) -> None:
    connection = await asyncpg.connect(trial.database_url)
    queries = Queries.from_asyncpg_connection(connection)
    await queries.install()
    payloads = [workload.encrypt(number) for number in range(trial.messages)]
    await queries.enqueue(["sms"] * len(payloads), payloads, [0] * len(payloads))
    await connection.close()


async def _work() -> None:
    pool = await asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=4, max_size=4)
    manager = QueueManager(Queries.from_asyncpg_pool(pool))
    manager.min_dequeue_poll_interval = POLL
    url = f"{os.environ['SINK_URL']}/2010-04-01/Accounts/{workload.ACCOUNT_SID}/Messages.json"
    credentials = base64.b64encode(f"{workload.ACCOUNT_SID}:{workload.AUTH_TOKEN}".encode()).decode()
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Authorization": f"Basic {credentials}"},
        raise_for_status=True,
    )

    @manager.entrypoint("sms")
    async def send(job: Job) -> None:
        to, body = workload.decrypt_and_render(job.payload)
        async with session.post(url, data={"To": to, "From": workload.SENDER, "Body": body}) as response:
            await response.json()

    released = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, released.set)
    gc.freeze()
    gc.set_threshold(50_000)
    print("ready")
    await released.wait()
    await manager.run(batch_size=BATCH, max_concurrent_tasks=IN_FLIGHT)


if __name__ == "__main__":
    uvloop.run(_work())
