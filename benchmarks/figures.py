"""What a benchmark is given, and what it gives back."""

import statistics
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

K = TypeVar("K")


@dataclass(frozen=True)
class Effort:
    runs: int = 3
    scale: float = 1.0
    """Below 1, sizes shrink, for trying a benchmark out."""

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def medians(self, measure: Callable[[], Mapping[K, float]]) -> dict[K, float]:
        """Each figure's median. Whatever is compared is timed in one call, so a busy spell falls on all."""
        runs = [measure() for _ in range(self.runs)]
        return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


@dataclass
class Goal:
    work: str
    measured: float
    unit: str
    """A format for the figures, such as "{:.2f} times pgqueuer"."""
    least: float | None = None
    most: float | None = None

    @property
    def margin(self) -> float:
        """How many times better than the goal it is. Under 1 is a miss."""
        return self.measured / self.least if self.least else self.most / max(self.measured, 1e-9)


@dataclass
class Table:
    """Stands in the docs between `<!-- figures: name -->` and `<!-- end -->`."""

    name: str
    header: list[str]
    rows: list[list[str]]
    goals: list[Goal] = field(default_factory=list)

    def markdown(self) -> str:
        lines: Iterable[list[str]] = [self.header, ["---", *["--:"] * (len(self.header) - 1)], *self.rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)
