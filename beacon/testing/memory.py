"""The broker and the dedup marks, for a pipeline that runs in one process."""

from collections.abc import Mapping, Sequence

from beacon.lanes import Batch
from beacon.ports import Marks


class MemoryQueue:
    def __init__(self) -> None:
        self.waiting: list[tuple[float, Batch]] = []
        """Each with the time when it falls due."""

    def publish(self, batch: Batch, due_at: float = 0) -> None:
        self.waiting.append((due_at, batch))

    def take_due(self, now: float) -> list[Batch]:
        due = [batch for due_at, batch in self.waiting if due_at <= now]
        self.waiting = [each for each in self.waiting if each[0] > now]
        return due


class MemoryMarks:
    def __init__(self) -> None:
        self._marks: dict[str, dict[str, str]] = {}
        self._fenced: set[str] = set()

    def open(self, lease: str) -> None:
        self._marks.setdefault(lease, {})

    def claim(self, lease: str, keys: Sequence[str]) -> bool:
        marks = self._marks.get(lease)
        if marks is None or lease in self._fenced or any(key in marks for key in keys):
            return False
        marks.update(dict.fromkeys(keys, ""))
        return True

    def record(self, lease: str, outcomes: Mapping[str, str]) -> None:
        self._marks.get(lease, {}).update(outcomes)

    def fence(self, lease: str) -> Marks:
        self._fenced.add(lease)
        return Marks(dict(self._marks.get(lease, {})), complete=lease in self._marks)

    def close(self, lease: str) -> None:
        self._marks.pop(lease, None)
