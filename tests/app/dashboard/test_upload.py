"""The flow from a file to a job."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import encode_npy
from loomsc_core.params import Params
from loomsc_core.readers import ReadOptions
from tests.app.dashboard.pages import (
    CUSTOMERS,
    RESUMABLE_BYTES,
    choose_file,
    click_button,
    drop_file,
    encode_padded_json,
    expect_image_loaded,
    get_card,
    get_cluster_cards,
    get_id_from_url,
    get_property,
)

DATASET_POLL = re.compile(r"/v1/datasets/\w+\?wait=")


def list_datasets(api, filename):
    return api.fetch("/v1/datasets", search=filename)["items"]


def test_column_menus_and_job_form_keep_each_others_input(page, api):
    drop_file(page, "typed.csv", CUSTOMERS)
    reader = get_card(page, "How it was read")
    expect(reader.locator("tbody tr")).to_have_count(6)
    expect(reader.get_by_role("combobox", name="Type of customer_id")).to_have_value("id")
    names = page.locator("form [name]").evaluate_all("(fields) => fields.map((x) => x.name)")
    job_fields = ["name", "tags", "reference_job_id", *Params.model_fields]
    assert sorted(names) == sorted([*job_fields, *ReadOptions.model_fields])

    page.get_by_label("Name", exact=True).fill("Week 1")
    page.get_by_label("Tags").fill("weekly, crm")
    page.get_by_label("Number of clusters").fill("3")
    page.get_by_label("Type of age").select_option("Not used")
    click_button(page, "Read again")
    expect(get_property(page, "Set aside")).to_contain_text("age (ignored)")
    page.get_by_label("Type of plan").select_option("Text")  # "Find clusters" applies it.
    click_button(page, "Find clusters")
    expect(get_cluster_cards(page)).to_have_count(3)

    job = api.fetch(f"/v1/jobs/{get_id_from_url(page)}")
    assert (job["name"], job["tags"], job["params"]) == (
        "Week 1",
        ["weekly", "crm"],
        {"n_clusters": 3},
    )
    [dataset] = list_datasets(api, "typed.csv")
    assert dataset["id"] == job["dataset_id"]
    assert dataset["options"] == {"ignore_columns": ["age"], "column_types": {"plan": "text"}}


def test_failed_reread_keeps_dataset_and_can_be_undone(page, api):
    drop_file(page, "reread.csv", CUSTOMERS)
    page.get_by_label("Type of plan").select_option("Number")
    dataset_id = get_id_from_url(page)
    click_button(page, "Read again")
    expect(page.get_by_role("alert")).to_contain_text("plan")
    assert [dataset["id"] for dataset in list_datasets(api, "reread.csv")] == [dataset_id]
    click_button(page, "Undo changes")
    expect(page.get_by_label("Type of plan")).to_have_value("categorical")
    expect(page.get_by_role("alert")).to_have_count(0)

    page.get_by_label("Number of clusters").fill("500")
    click_button(page, "Find clusters")
    expect(page.get_by_role("alert")).to_contain_text("too_many_clusters")
    expect(page.get_by_role("alert")).not_to_contain_text("n_clusters")
    expect(page.get_by_label("Number of clusters")).to_be_focused()


def test_unreadable_file_shows_error_and_leaves_no_dataset(page, api):
    drop_file(page, "broken.npy", b"\x93NUMPY\x01\x00")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_role("button", name="Read again")).to_be_enabled()
    assert list_datasets(api, "broken.npy") == []
    page.get_by_role("link", name="Choose another").click()
    expect(page.get_by_role("button", name="Choose a file")).to_be_visible()
    expect(page.get_by_role("button", name="Import from storage")).to_have_count(0)


@pytest.mark.parametrize("padding_bytes", [0, RESUMABLE_BYTES], ids=["direct", "resumable"])
def test_cancel_while_reading_deletes_dataset_and_upload(page, api, padding_bytes):
    content = encode_padded_json([{"x": x, "y": x % 3} for x in range(9)], padding_bytes)
    page.route(DATASET_POLL, lambda _: None)  # No response, as during a long read.
    page.goto("/")
    with page.expect_request(DATASET_POLL):
        choose_file(page, "Choose a file", "cancelled.json", content)
    assert list_datasets(api, "cancelled.json")
    click_button(page, "Cancel")
    expect(page.get_by_role("button", name="Choose a file")).to_be_visible()

    def is_deleted():
        page.wait_for_timeout(10)  # Playwright releases routed requests only inside its own calls.
        uploads = [upload["filename"] for upload in api.fetch("/v1/uploads")["items"]]
        return not list_datasets(api, "cancelled.json") and "cancelled.json" not in uploads

    wait_until(is_deleted)


def test_column_menu_moves_sample_id_to_another_column(page):
    rows = "".join(
        f"a{number},{7 * number % 31},{number % 3},{number % 5}\n" for number in range(30)
    )
    drop_file(page, "roles.csv", f'id,"code, old",x,y\n{rows}'.encode())
    page.get_by_label("Type of code, old").select_option("Sample id")
    expect(page.get_by_label("Type of id")).to_have_value("ignored")
    click_button(page, "Read again")
    expect(get_property(page, "Ids")).to_have_text("code, old")
    page.get_by_label("Type of code, old").select_option("Category")
    click_button(page, "Read again")
    expect(get_property(page, "Features")).to_have_text("code, old, x, y")


def test_large_upload_resumes_after_disconnect_and_is_not_sent_for_reread(page, api):
    content = encode_npy(np.random.default_rng(0).random((4200, 256)))
    stored_size, offsets = 2**20, []

    def interrupt_first_patch(route):
        if route.request.method == "PATCH":
            offsets.append(int(route.request.headers["upload-offset"]))
        if route.request.method != "PATCH" or len(offsets) > 1:
            return route.continue_()
        headers = {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
        api.patch(route.request.url, headers=headers, content=content[:stored_size])
        return route.abort("connectionreset")

    page.route("**/v1/uploads/*", interrupt_first_patch)
    page.goto("/")
    choose_file(page, "Choose a file", "large.npy", content)
    expect(get_property(page, "Samples")).to_have_text("4,200 samples of 256 features")
    page.get_by_text("Read it another way").click()
    page.get_by_label("Image shape").fill("16x16")
    click_button(page, "Read again")
    expect(get_property(page, "Samples")).to_have_text("4,200 images of 16 × 16")
    expect_image_loaded(page.locator(".previews img").first)
    assert offsets == [0, stored_size]
    assert len(list_datasets(api, "large.npy")) == 1

    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.get_by_role("link", name="Jobs", exact=True).click()
    assert "large.npy" not in [upload["filename"] for upload in api.fetch("/v1/uploads")["items"]]
