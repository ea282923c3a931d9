"""The package's names load on first use."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import beacon

HEAVY = {"aiohttp", "celery", "flask", "psycopg", "pydantic", "sendgrid", "sqlalchemy", "twilio"}


@pytest.mark.parametrize("statement", ["from beacon import Beacon, NotificationRequest", "import beacon.cli"])
def test_importing_loads_no_heavy_library(statement):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert HEAVY.intersection(loaded) == set()


def test_type_checkers_see_the_names_that_exist_at_run_time():
    declared = {
        alias.asname: node.module
        for node in ast.walk(ast.parse(Path(beacon.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("beacon.")
        for alias in node.names
    }
    assert sorted(declared) == beacon.__all__
    assert set(declared) <= set(dir(beacon))
    for name, module in declared.items():
        assert getattr(beacon, name) is getattr(sys.modules[module], name)


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="Bacon"):
        from beacon import Bacon  # noqa: F401
