"""Erasing one user."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from beacon.request import identifier
from beacon.store import erasing, tallies

if TYPE_CHECKING:
    from beacon.client import Beacon

_PAGE = 2000
_POLL = 0.05


@dataclass(frozen=True, slots=True)
class Forgotten:
    """How many of each were erased."""

    notifications: int
    inbox_entries: int
    subscriptions: int


def forget(beacon: "Beacon", user_id: str) -> Forgotten:
    """Stop the user's notifications, wait for those in a worker's hands, then erase them. Safe to repeat."""
    user_id, database = identifier(user_id, "user_id"), beacon.database
    with database.transaction() as transaction:
        subscriptions = erasing.remove_subscriptions(transaction, user_id)
    notifications = 0
    while True:  # a worker that was waited for may have opened a digest
        with database.transaction() as transaction:
            notifications += erasing.stop(transaction, user_id)
        if not (erased := _erase_notifications(beacon, user_id)):
            break
        notifications += erased
    _drop_tallies(beacon, user_id, set(beacon.settings.types))  # a cap may outlast its notifications
    with database.transaction() as transaction:
        return Forgotten(notifications, erasing.drop_inbox(transaction, user_id), subscriptions)


def _erase_notifications(beacon: "Beacon", user_id: str) -> int:
    erased = after = 0
    while True:
        with beacon.database.transaction() as transaction:
            if not (page := erasing.page_of_user(transaction, user_id, after, _PAGE)):
                return erased
            if free := erasing.lock_if_no_worker_holds(transaction, list(page)):
                _drop_tallies(beacon, user_id, set(page.values()))
                erasing.erase(transaction, list(page))
                erased, after = erased + len(page), max(page)
        if not free:
            time.sleep(_POLL)


def _drop_tallies(beacon: "Beacon", user_id: str, types: set[str]) -> None:
    with beacon.database.transaction() as transaction:
        if tallies.any_kept(transaction):  # else the secret behind the hashes may not be made yet
            tallies.drop(transaction, {beacon.signer.tally_hash(type, f"user:{user_id}") for type in types})
