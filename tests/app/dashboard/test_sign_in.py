"""The dashboard on a server with API keys."""

import pytest
from playwright.sync_api import expect

from benchmarks.harness.service import Server
from tests.app.dashboard.pages import (
    click_button,
    download_file,
    expect_image_loaded,
    get_cluster_cards,
    get_property,
    open_tab,
    submit_key,
)


@pytest.fixture(scope="module")
def keyed_server(server, tmp_path_factory):
    """A second API, with keys, on the data and the workers of `server`."""
    settings = {"api_keys": "default:writer,default:reader:read", "data_dir": server.data_dir}
    with Server(tmp_path_factory.mktemp("keyed"), command="api", **settings) as keyed_server:
        yield keyed_server


def open_signed_in_tab(context, url, key="writer"):
    tab = context.new_page()
    tab.goto(url)
    submit_key(tab, key)
    expect(tab.get_by_role("button", name="Sign out")).to_be_visible()
    return tab


def expect_signed_out(tab):
    expect(tab.get_by_label("API key")).to_be_visible()
    expect(tab.get_by_role("button", name="Sign out")).to_have_count(0)


def test_sign_in_with_unknown_key_shows_error(page, keyed_server):
    page.goto(keyed_server.url)
    submit_key(page, "unknown")
    expect(page.get_by_role("alert")).to_contain_text("does not know this key")


def test_read_only_key_loads_images_and_downloads_but_disables_delete(
    page, keyed_server, api, image_job
):
    links = image_job["links"]
    url = f"{keyed_server.url}/#/jobs/{image_job['id']}"
    tab = open_signed_in_tab(page.context, url, "reader")
    expect_image_loaded(get_cluster_cards(tab).locator("img").first)
    expect(tab.get_by_role("button", name="Delete")).to_be_disabled()
    expect(tab.get_by_role("button", name="Rename").first).to_be_disabled()
    open_tab(tab, "Downloads")
    assert download_file(tab, "Safetensors")[1] == api.get(links["model"]).content


def test_download_with_revoked_key_prompts_for_key_and_continues(page, keyed_server, customer_job):
    tab = open_signed_in_tab(page.context, f"{keyed_server.url}/#/jobs/{customer_job['id']}")
    expect(get_cluster_cards(tab)).to_have_count(3)
    tab.evaluate("import('/dashboard/http.js').then(({ storedKey }) => storedKey.set('revoked'))")
    click_button(tab, "Download table")
    with tab.expect_download() as download:
        submit_key(tab, "reader")
    assert download.value.path().read_text().count("\n") == 151


def test_key_after_reload_still_authorizes_upload(page, keyed_server):
    tab = open_signed_in_tab(page.context, keyed_server.url)
    tab.reload()
    click_button(tab, "Try an example")
    expect(get_property(tab, "Samples")).to_have_text("180 samples of 12 features")


def test_closed_tab_leaves_no_access_to_other_tabs(page, keyed_server, image_job):
    tab = open_signed_in_tab(page.context, f"{keyed_server.url}/#/jobs/{image_job['id']}")
    image = get_cluster_cards(tab).locator("img").first
    expect_image_loaded(image)
    thumbnail_path = image.get_attribute("data-path")
    tab.close()

    assert page.context.cookies() == []
    page.goto(keyed_server.url)
    expect_signed_out(page)
    for path in (thumbnail_path, image_job["links"]["labels"]):
        assert page.evaluate("async (path) => (await fetch(path)).status", path) == 401


def test_sign_out_in_one_tab_signs_out_open_and_inactive_tabs(page, keyed_server):
    tabs = [open_signed_in_tab(page.context, keyed_server.url) for _ in range(3)]
    tabs[2].goto(f"{keyed_server.url}/healthz")
    click_button(tabs[0], "Sign out")
    expect_signed_out(tabs[0])
    tabs[2].go_back()
    for tab in tabs:
        expect_signed_out(tab)

    submit_key(tabs[1], "writer")
    expect(tabs[1].get_by_role("button", name="Choose a file")).to_be_enabled()
    tabs[0].reload()
    expect_signed_out(tabs[0])


def test_sign_out_with_failing_request_still_discards_key(page, keyed_server):
    tab = open_signed_in_tab(page.context, keyed_server.url)
    tab.route("**/v1/login", lambda route: route.abort(), times=1)
    click_button(tab, "Sign out")
    expect_signed_out(tab)
