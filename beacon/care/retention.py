"""Pruning what has been over for longer than `retention`, and erasing contexts that have arrived.

A pass walks the notifications from the oldest to the first that is too young, a page to a transaction. Its
place is stored, so what must be kept is stepped over and any worker can go on.
"""

import time
from collections.abc import Callable
from functools import partial

from beacon.settings import Settings
from beacon.store import erasing, pruning
from beacon.store.database import Database, Transaction

PAGE = 2000
_BUDGET = 1.7
"""Seconds of work in one round of upkeep. It must end before the next, which would find it locked and give up."""
_REST = 10.0
_KEPT_PER_SECOND = 1000
"""A pass that stepped over many rows rests for longer, so they cost a small share of the time."""
_LONGEST_REST = 3600.0


def prune(database: Database, settings: Settings) -> None:
    """Take turns at each job, a page at a time, until none has more or the time is up."""
    until = time.monotonic() + _BUDGET
    jobs: list[Callable[[Transaction], bool]] = [partial(_prune_page, settings=settings), _erase_contexts]
    while jobs and time.monotonic() < until:
        job = jobs.pop(0)
        with database.transaction() as transaction:
            if job(transaction):
                jobs.append(job)


def _erase_contexts(transaction: Transaction) -> bool:
    return pruning.erase_confirmed_contexts(transaction, PAGE) == PAGE


def _prune_page(transaction: Transaction, settings: Settings) -> bool:
    """Returns whether the pass has further to go."""
    if not (due := pruning.place_if_due(transaction)):
        return False
    place, kept = due
    retention = settings.retention
    page = pruning.page(transaction, place, retention, PAGE)
    more = len(page) == PAGE and page[-1].old
    over: dict[int, list[int]] = {}
    size = 0
    for seq, old, members in page:
        if size >= PAGE:
            more = True
            break
        if old:
            place = seq
        if members is None:
            kept += old
        else:
            over[seq] = [seq, *members]
            size += len(over[seq])
    if over:
        live = pruning.lock_and_find_live(transaction, list(over), retention)
        erasing.erase(transaction, [each for seq, seqs in over.items() if seq not in live for each in seqs])
    more |= pruning.prune_inbox(transaction, settings.inbox_retention, PAGE) == PAGE
    more = more or pruning.prune_unused_cancellations(transaction, retention, PAGE) == PAGE
    if more:
        pruning.move_on(transaction, place, kept)
    else:
        pruning.start_again(transaction, min(_REST + kept / _KEPT_PER_SECOND, _LONGEST_REST))
    return more
