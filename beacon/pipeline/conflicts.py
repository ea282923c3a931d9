"""Telling a repeated key from a key that was used for two different things."""

from msgspec.structs import replace

from beacon.errors import Corrupt, MissingKey
from beacon.payload import Payloads, notification_row
from beacon.request import notification_id
from beacon.store import admission
from beacon.store.admission import Original, Twin
from beacon.store.database import Transaction


def keep_conflicts(transaction: Transaction, payloads: Payloads, twins: list[Twin]) -> None:
    """A repeat is dropped. The same key for another recipient or type is a host's bug, and is kept."""
    originals = admission.originals(transaction, twins) if twins else {}
    conflicts = []
    for twin in twins:
        if twin.id in originals:
            audience = _audience(payloads, twin.key, Original(twin.user_id, twin.type, twin.envelope))
            if audience != _audience(payloads, twin.key, originals[twin.id]):
                conflicts.append(
                    replace(twin, id=notification_id(f"{twin.key}\0{payloads.keyring.fingerprint(audience)}"))
                )
    if conflicts:
        admission.keep_as_dead_letters(transaction, conflicts)


def _audience(payloads: Payloads, key: str, row: Original) -> bytes:
    binding = notification_row(key, row.user_id, row.type)
    if row.user_id:
        return binding
    try:
        to = payloads.open_envelope(row.envelope, binding).to
    except (MissingKey, Corrupt):
        return row.envelope  # can't be compared, so it counts as different, and is kept
    return binding + repr(to and (to.phone, to.email, sorted(to.push_tokens), to.notifier, to.chat)).encode()
