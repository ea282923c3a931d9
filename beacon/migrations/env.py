"""Run by Alembic, on the connection that `upgrade` holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="beacon")
context.run_migrations()
