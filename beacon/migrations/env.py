"""Run by Alembic, inside the transaction that `upgrade` holds or `script` prints."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},  # or the printed SQL would have each % doubled
    version_table_schema="beacon",
)
context.run_migrations()
