"""`beacon subscriptions apply` of a file in each format, and a running engine's taking up what it added.

The command is timed whole, start-up included, on an empty table. A run fails unless every subscription is
stored, and a row then fires the last of them.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from msgspec import json, to_builtins

from beacon import Beacon
from beacon.embedded import Postgres
from beacon.watch.collector import collector_paused
from beacon.watch.engine import Engine
from beacon.watch.engine.item_file import ItemFile
from beacon.watch.rules.subscription import Filter, Subscription
from beacon.watch.subscriptions.formats import MAX_HOCON_BYTES
from benchmarks import deployment
from benchmarks.figures import Effort, Table
from benchmarks.watch import data

FORMATS = {"HOCON": "subscriptions.conf", "YAML": "subscriptions.yaml", "JSON": "subscriptions.json"}
TAKING_UP = "A worker takes them up"
LAST = Subscription(id="last", notifier="log", filters=(Filter("probe", "string", "ge", "0"),))


@collector_paused()
def write_files(folder: Path, count: int) -> None:
    entries = to_builtins([*data.subscriptions(count - 1), LAST])
    (folder / FORMATS["JSON"]).write_bytes(json.encode({"subscriptions": entries}))
    with (folder / FORMATS["HOCON"]).open("w") as hocon, (folder / FORMATS["YAML"]).open("w") as yaml:
        hocon.write("subscriptions = [\n")
        yaml.write("subscriptions:\n")
        for entry in entries:
            filters = ["{" + ", ".join(_fields(each)) + "}" for each in entry.pop("filters")]
            hocon.write(f"  {{{', '.join(_fields(entry))}, filters: [{', '.join(filters)}]}}\n")
            yaml.write(
                "- " + "\n  ".join([*_fields(entry), "filters:", *(f"- {each}" for each in filters)]) + "\n"
            )
        hocon.write("]\n")


def _fields(fields: dict[str, str]) -> Iterator[str]:
    return (f'{name}: "{value}"' for name, value in fields.items())


def matches_of_a_row(engine: Engine, folder: Path) -> int:
    id, path = uuid4().hex, folder / "row.csv"
    data.write(path, [(id, "probe", "1")])
    engine.apply([ItemFile(id, path).source])
    return engine.result(id).matches


def measure(beacon: Beacon, count: int) -> dict[str, float]:
    seconds, engine = {}, Engine(beacon)
    matches_of_a_row(engine, beacon.folder)
    for format, name in FORMATS.items():
        if format == "HOCON" and (beacon.folder / name).stat().st_size >= MAX_HOCON_BYTES:
            continue
        with beacon.database.transaction() as transaction:
            transaction.run("TRUNCATE beacon.subscription")
        argv = [sys.executable, "-m", "beacon", "subscriptions", "apply", name, "--json"]
        started = time.perf_counter()
        output = subprocess.run(argv, cwd=beacon.folder, stdout=subprocess.PIPE, check=True).stdout
        seconds[format] = time.perf_counter() - started
        if json.decode(output)["added"] != count or beacon.subscriptions.get(LAST.id) != LAST:
            raise RuntimeError(f"{name} was not stored whole: {output!r}")
    started = time.perf_counter()
    if matches_of_a_row(engine, beacon.folder) != 1:
        raise RuntimeError("the new subscription did not fire")
    seconds[TAKING_UP] = time.perf_counter() - started
    with beacon.database.transaction() as transaction:
        transaction.run("TRUNCATE beacon.subscription")
    return seconds


def run(effort: Effort) -> list[Table]:
    usual, rows = data.SUBSCRIPTIONS, []
    with TemporaryDirectory() as folder, Postgres() as postgres:
        installed = deployment.install(Path(folder), postgres.create_database(), None, "", providers={})
        with closing(installed) as beacon:
            for full, tries in ((usual // 100, effort), (usual, effort), (usual * 10, Effort(runs=1))):
                count = effort.size(full)
                write_files(beacon.folder, count)
                seconds = tries.medians(partial(measure, beacon, count))
                label = f"{count:,}" if tries is effort else f"{count:,} (one run)"
                cells = {name: f"{each:.2f} s" for name, each in seconds.items()}
                rows.append(
                    [label, *(cells.get(name, "over the size limit") for name in (*FORMATS, TAKING_UP))]
                )
    return [Table("watch-subscriptions", ["Subscriptions", *FORMATS, TAKING_UP], rows)]
