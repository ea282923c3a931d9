"""The first schema. Its SQL is in the folder 0001, one file for each part of the product."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for part in sorted(Path(__file__).with_name("0001").glob("*.sql")):
        op.execute(part.read_text().replace(":", r"\:"))
