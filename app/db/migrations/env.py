"""Run by Alembic, on the connection that `Database.migrate` has locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
