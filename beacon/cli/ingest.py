"""`beacon items ingest`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import click

from beacon.cli.common import configured

if TYPE_CHECKING:
    from beacon.watch.engine import Engine, Progress
    from beacon.watch.engine.item_file import ItemFile


@click.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
def ingest(files: tuple[Path, ...]) -> None:
    """Apply CSV files now, in the order given, and leave them where they are.

    Exits with 1 if a file was unreadable or a row had a problem. Everything else is applied all the same.
    """
    from beacon.watch.engine import Engine
    from beacon.watch.engine.item_file import ItemFile
    from beacon.watch.files.layout import UnreadableFile

    engine = Engine(configured())
    readable = []
    for path in files:
        try:
            if not path.is_file():
                raise UnreadableFile(
                    "a pipe or device can't be checked before it is applied: save it to a file"
                )
            readable.append(ItemFile(uuid4().hex, path))
        except (UnreadableFile, OSError) as error:
            _say(f"{path}: {error}. No row was applied.", err=True)
    _apply(engine, readable)
    results = engine.results([file.id for file in readable])
    clean = [_summarise(engine, file, results[file.id]) for file in readable]
    engine.forget(*results)
    if sum(clean) < len(files):
        raise SystemExit(1)


def _apply(engine: "Engine", files: Sequence["ItemFile"]) -> None:
    from rich.console import Console
    from rich.progress import DownloadColumn
    from rich.progress import Progress as Bar

    left = {file.id: file.path.stat().st_size for file in files}
    sizes = dict(left)
    console = Console(stderr=True)
    columns = *Bar.get_default_columns(), DownloadColumn()
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Applying", total=sum(sizes.values()))

        def on_progress(file_id: str, progress: "Progress") -> None:
            now_left = 0 if progress.done else sizes[file_id] - progress.bytes_read
            bar.advance(task, left[file_id] - now_left)
            left[file_id] = now_left

        engine.apply([file.source for file in files], on_progress=on_progress)


def _summarise(engine: "Engine", file: "ItemFile", progress: "Progress") -> bool:
    """Returns whether the file had no problem."""
    problems = file.problems(engine, progress)
    for line, reason, row in problems:
        _say(f"{file.path}:{f'{line}:' if line else ''} {reason}{f' [{row}]' if row else ''}", err=True)
    counts = [
        _count(progress.rows, "row", "rows") + " applied",
        _count(progress.matches, "match", "matches"),
        _count(progress.problems, "problem", "problems"),
    ]
    if above := file.bookmark.line - 1:
        counts.append(_count(above, "line", "lines") + " of title or header passed over")
    _say(f"{file.path}: {', '.join(counts)}")
    return not problems


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _say(text: str, err: bool = False) -> None:
    from beacon.watch.files.report import printable

    click.echo(printable(text), err=err)
