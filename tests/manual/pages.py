"""The manual's pages, as files to write and code to run. A new page needs no test code.

- Every ```python block runs. A page's blocks run in order, in one namespace, against a system of their own.
- They start with `beacon`, `engine` (SQLAlchemy), `sandbox` and `system` (see tests/system.py).
- A block of any language whose first line is a file's name as a comment, such as `# templates/otp.yaml`, is
  written to that file before the workers start. Several `# beacon.yaml` blocks add up.
- DATABASE_URL, REDIS_URL and BEACON_KEY are set, and the providers are always the sandbox's.
- A block inside an HTML comment runs too, unseen by readers: use one for set-up, or to check what arrived.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]

_FILE_NAME = re.compile(r"# ((?:[\w-]+/)*[\w.-]+\.\w+)\n")


class Block(NamedTuple):
    language: str
    line: int
    text: str


def blocks(page):
    # With HTML off, a comment is plain text and the fences inside it are seen.
    tokens = MarkdownIt("commonmark", {"html": False}).parse(page.read_text())
    return [Block(t.info.strip(), t.map[0] + 1, t.content) for t in tokens if t.type == "fence"]


def files(page):
    found = defaultdict(str)
    for block in blocks(page):
        if name := _FILE_NAME.match(block.text):
            found[name[1]] += block.text
    return found


def examples(page):
    """The page's Python, compiled so that a traceback shows the page's own lines."""
    python = (block for block in blocks(page) if block.language == "python")
    return [compile("\n" * block.line + block.text, str(page), "exec") for block in python]


def run(page, system):
    names = {
        "__name__": "__main__",
        "beacon": system.beacon,
        "engine": system.engine,
        "sandbox": system.sandbox,
        "system": system,
    }
    for example in examples(page):
        exec(example, names)
