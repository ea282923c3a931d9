"""Keeps the latest figures in results.json, and writes the docs' tables and chart from them."""

import re
from pathlib import Path

from msgspec import json

from benchmarks.figures import Goal, Table

DOCS = Path(__file__).parents[1] / "docs"
RESULTS = Path(__file__).with_name("results.json")
_WIDEST = 4.0


def load() -> dict[str, list[Table]]:
    return json.decode(RESULTS.read_bytes(), type=dict[str, list[Table]]) if RESULTS.exists() else {}


def publish(results: dict[str, list[Table]]) -> None:
    RESULTS.write_bytes(json.format(json.encode(results), indent=1) + b"\n")
    tables = tables_of(results)
    for page in DOCS.glob("*.md"):
        page.write_text(filled(page.read_text(), tables))
    draw([goal for table in tables for goal in table.goals], DOCS / "performance.svg")


def tables_of(results: dict[str, list[Table]]) -> list[Table]:
    tables = [table for each in results.values() for table in each]
    return [*tables, summary([goal for table in tables for goal in table.goals])]


def filled(page: str, tables: list[Table]) -> str:
    for table in tables:
        place = rf"(?s)(<!-- figures: {table.name} -->\n).*?(<!-- end -->)"
        page = re.sub(place, lambda found, table=table: found[1] + table.markdown() + found[2], page)
    return page


def summary(goals: list[Goal]) -> Table:
    def row(goal: Goal) -> list[str]:
        wanted = f"≥ {goal.least:,g}" if goal.least else f"≤ {goal.most:,g}"
        return [
            goal.work,
            goal.unit.format(goal.measured),
            wanted,
            "met" if goal.margin >= 1 else "**missed**",
        ]

    return Table("goals", ["Work", "Measured", "Goal", ""], [row(goal) for goal in goals])


def draw(goals: list[Goal], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 0.9 + 0.24 * len(goals)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        range(len(goals)),
        [min(goal.margin, _WIDEST) for goal in goals],
        color=["#2a7ab9" if goal.margin >= 1 else "#d9822b" for goal in goals],
        tick_label=[goal.work.replace("`", "") for goal in goals],
    )
    axes.bar_label(
        bars, [goal.unit.format(goal.measured).replace("`", "") for goal in goals], padding=3, size=8
    )
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlim=(0, _WIDEST * 1.4), ylim=(len(goals), -1), xticks=range(int(_WIDEST) + 1))
    axes.set_xlabel(f"Times better than the goal, up to {_WIDEST:g}. Orange is a miss")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "beacon"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
