"""Reading a batch without leasing it."""

from beacon.store.database import Transaction

_WAITING_IDS = "SELECT ids FROM beacon.batch WHERE id = %(id)s::uuid AND NOT leased"


def waiting_ids(transaction: Transaction, batch_id: str) -> list[int]:
    """Empty if the batch is gone, or a worker has it."""
    row: tuple[list[int]] | None = transaction.row(_WAITING_IDS, id=batch_id)
    return row[0] if row else []
