import re
import traceback

import pytest

from beacon.cli import main
from beacon.settings import Settings
from benchmarks import report
from tests.manual import pages
from tests.manual.pages import CHECKOUT, PAGES

WITH_EXAMPLES = [page for page in PAGES if any(b.language == "python" for b in pages.blocks(page))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, launch):
    pages.run(page, launch(pages.files(page)))


def test_a_hidden_example_shares_the_namespace_and_fails_at_its_line_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n<!--\n```python\nassert x == 2\n```\n-->\n")
    names = {}
    with pytest.raises(AssertionError) as failure:
        for example in pages.examples(page):
            exec(example, names)
    last = traceback.extract_tb(failure.tb)[-1]
    assert (last.filename, last.lineno) == (str(page), 7)


def test_every_link_leads_to_a_file_and_the_readme_lists_every_page():
    links = {
        page: {(page.parent / to).resolve() for to in re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text())}
        for page in [*PAGES, *CHECKOUT.glob("examples/*/README.md")]
    }
    assert [(page.name, to) for page in links for to in links[page] if not to.exists()] == []
    assert {page.resolve() for page in PAGES[1:]} - links[PAGES[0]] == set()


def test_every_table_of_figures_is_the_one_that_was_measured():
    tables = report.tables_of(report.load())
    manual = "".join(page.read_text() for page in PAGES)
    assert sorted(re.findall(r"<!-- figures: (\S+) -->", manual)) == sorted(table.name for table in tables)
    assert report.filled(manual, tables) == manual


def test_every_setting_and_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    names = [*Settings.keys(), *(f"beacon {command}" for command in main.commands)]
    assert [name for name in names if not re.search(rf"`{name}[`. ]", manual)] == []
