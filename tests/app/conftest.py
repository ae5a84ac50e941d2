import os
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from app.api import create_app
from app.context import Context
from app.settings import Settings
from benchmarks.harness.backends import Postgres


@pytest.fixture(autouse=True)
def clear_environment_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LOOMSC_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def postgres():
    with Postgres(options=["-c", "fsync=off"]) as postgres:
        yield postgres


@pytest.fixture
def database_url(request):
    """SQLite, unless a test parametrizes this fixture with "postgresql"."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return None
    postgres = request.getfixturevalue("postgres")
    postgres.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres.url


@pytest.fixture
def open_context(tmp_path, database_url):
    """Open a Context on a real database, storage and broker, without workers."""
    contexts = []

    def open_context(**settings):
        defaults = {"data_dir": tmp_path / "data", "database_url": database_url}
        contexts.append(Context.open(Settings(**defaults | settings)))
        contexts[-1].prepare()
        return contexts[-1]

    yield open_context
    for context in contexts:
        context.close()


@pytest.fixture
def open_client(open_context):
    """Run an API without keys or workers in this process, and return its client."""
    with ExitStack() as stack:
        yield lambda context: stack.enter_context(
            TestClient(create_app(context), "http://localhost")
        )


@pytest.fixture
def context(open_context):
    return open_context()
