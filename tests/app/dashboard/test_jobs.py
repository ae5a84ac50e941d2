"""Active jobs, and the lists of jobs and datasets."""

import re

from playwright.sync_api import expect

from app import EXAMPLE
from benchmarks.harness.service import ENDLESS_PARAMS
from tests.app.dashboard.pages import (
    click_button,
    get_card,
    get_cluster_cards,
    get_id_from_url,
    open_job,
    submit_dialog,
)

COUNT_POINTS_SCRIPT = (
    "(canvas) => Chart.getChart(canvas).data.datasets.flatMap((d) => d.data).length"
)


def test_running_job_updates_training_curves_until_canceled(page, api):
    page.goto("/")
    click_button(page, "Try an example")
    page.get_by_label("Number of clusters").fill("3")
    page.get_by_label("Effort").select_option("paper")
    page.get_by_text("More parameters").click()
    page.get_by_label("Pretrain epochs").fill("5")
    page.get_by_label("Joint epochs").fill("20000")
    click_button(page, "Find clusters")
    page.wait_for_url(re.compile("#/jobs/"))
    job_path = f"/v1/jobs/{get_id_from_url(page)}"
    try:
        expect(get_card(page, "Progress")).to_contain_text(
            re.compile(r"Training\d+% · about .* left")
        )
        expect(page.locator(".snapshots canvas").first).to_be_visible()
        curve = page.get_by_role("img", name="Reconstruction loss")
        point_count = curve.evaluate(COUNT_POINTS_SCRIPT)
        while curve.evaluate(COUNT_POINTS_SCRIPT) == point_count:
            assert api.fetch(job_path)["status"] == "running"
        page.context.set_offline(True)
        expect(get_card(page, "Progress")).to_contain_text("Trying again")
        page.context.set_offline(False)
        click_button(page, "Cancel")
        expect(get_card(page, "Cancelled")).to_be_visible()
        assert api.fetch(job_path)["status"] == "cancelled"
    finally:
        api.delete(job_path)


def test_queued_job_shows_position_and_running_filter_follows_status(page, api):
    dataset = api.upload(EXAMPLE)
    first, second = (api.submit(dataset, name=name, **ENDLESS_PARAMS) for name in ("One", "Two"))
    try:
        open_job(page, second)
        expect(get_card(page, "Progress")).to_contain_text("Number 1 in the queue · starts")
        page.goto("/#/jobs?status=running")
        expect(page.locator(".title a")).to_have_text(["One"])
        api.post(first["links"]["cancel"])
        expect(page.locator(".title a")).to_have_text(["Two"])
    finally:
        for job in (second, first):
            api.delete(job["links"]["self"])


def test_job_list_pages_filters_and_distinguishes_jobs_on_one_file(page, api):
    dataset = api.upload(EXAMPLE)
    jobs = [api.submit(dataset, tags=[f"parity {number % 2}"]) for number in range(7)][::-1]
    for job in jobs:
        api.post(job["links"]["cancel"])
    short_ids = [job["id"][-8:] for job in jobs]
    page.goto("/")
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(short_ids[:5])
    click_button(page, "Next")
    expect(rows).to_contain_text(short_ids[5:])
    page.get_by_role("link", name="parity 1").click()
    expect(rows).to_contain_text(short_ids[1::2])
    expect(rows).to_have_count(3)

    rows.get_by_role("link", name="example.csv").first.click()
    click_button(page, "Edit")
    submit_dialog(page, "Name", "Über 100%", "Save")
    expect(page.locator("h1")).to_have_text("Über 100%")
    page.goto("/#/jobs")
    page.get_by_label("Name or file").fill("100%")
    click_button(page, "Filter")
    expect(page.locator(".title a")).to_have_text(["Über 100%", "parity 1"])


def test_result_with_deleted_dataset_renders_until_job_is_deleted(page, api):
    job = api.cluster(EXAMPLE, n_clusters=3)

    def delete_from_list(kind, item_id):
        page.goto(f"/#/{kind}s")
        row = page.locator(f"tr:has(a[href$='{item_id}'])")
        click_button(row, "Delete")
        click_button(page, f"Delete {kind}")
        expect(row).to_have_count(0)
        assert api.get(f"/v1/{kind}s/{item_id}").status_code == 404

    delete_from_list("dataset", job["dataset_id"])
    page.goto(f"/#/jobs/{job['id']}")
    expect(get_cluster_cards(page)).to_have_count(3)
    expect(page.get_by_text("The dataset has been deleted")).to_be_visible()
    delete_from_list("job", job["id"])
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.get_by_role("alert")).to_contain_text("not_found")
