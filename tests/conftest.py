"""Skip rules, and the fixtures that all test packages share."""

import os

import pytest

from benchmarks.harness.processes import MissingProgram
from benchmarks.harness.service import Server

_NO_SKIPS = os.environ.get("LOOMSC_TEST_NO_SKIPS") == "1"
# Tests and servers share the cores, and OpenMP threads spin-wait under contention.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_on_missing_program())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_on_missing_program())


def _skip_on_missing_program():
    try:
        return (yield)
    except MissingProgram as error:
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("cuda") else _forbid_skip(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    if _NO_SKIPS and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"LOOMSC_TEST_NO_SKIPS=1 forbids this: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """`loomsc serve` without keys. Tests that use it leave no job running."""
    with Server(tmp_path_factory.mktemp("serve"), light_concurrency=1) as server:
        yield server


@pytest.fixture(scope="session")
def server(shared_server):
    """The server behind `api`. A module overrides it to use its own."""
    return shared_server


@pytest.fixture(scope="module")
def api(server):
    """A client of `server`."""
    with server.client() as api:
        yield api
