import re

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.harness.processes import require_program
from tests.app.dashboard.pages import CUSTOMERS, make_image_zip

CHROMIUM_ARGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
TIMEOUT_MILLISECONDS = 60_000


# Module scope: no other event loop can run in this thread while Playwright's is open.
@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGS)


@pytest.fixture
def page(browser, server):
    """A page that fails the test on a script error, CSP violation or external request."""
    errors = []

    def record_console_error(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    def record_external_request(request):
        if not re.match(r"(blob:)?https?://127\.0\.0\.1:", request.url):
            errors.append(request.url)

    with browser.new_context(base_url=server.url, ignore_https_errors=True) as context:
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        context.on("console", record_console_error)
        context.on("request", record_external_request)
        context.on("weberror", lambda event: errors.append(event.error))
        yield context.new_page()
    assert not errors


@pytest.fixture(scope="session")
def image_job(shared_server):
    with shared_server.client() as api:
        return api.cluster(make_image_zip(), n_clusters=3)


@pytest.fixture(scope="session")
def customer_job(shared_server):
    """A job that no test changes."""
    with shared_server.client() as api:
        return api.cluster(CUSTOMERS, n_clusters=3, name="Customers")
