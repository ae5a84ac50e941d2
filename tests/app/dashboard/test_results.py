"""The tabs of a job's result."""

import re
import shutil

import numpy as np
from playwright.sync_api import expect

from benchmarks.harness.processes import (
    wait_until,
)
from benchmarks.harness.samples import encode_npy
from benchmarks.harness.service import ROOT, Server
from tests.app.dashboard.pages import (
    CUSTOMERS,
    MARKUP,
    SEGMENT_SIZES,
    choose_file,
    click_button,
    close_sample_dialog,
    download_file,
    drop_file,
    expect_image_loaded,
    get_card,
    get_cluster_cards,
    get_column,
    get_id_from_url,
    get_property,
    open_job,
    open_tab,
    submit_dialog,
)
from tests.e2e.customers import encode_csv, fetch_view, make_customers, rename_cluster

COUNT_COLORS_SCRIPT = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return new Set(new Uint32Array(data.buffer)).size;
}"""
FIND_POINT_SCRIPT = """(canvas) => {
  const chart = Chart.getChart(canvas);
  const { data, clusterLabel } = chart.data.datasets[1];
  const position = chart.getDatasetMeta(1).data[0].getCenterPoint();
  const [nearest] = chart.getElementsAtEventForMode({ native: true, ...position }, "nearest", {});
  return { position, label: clusterLabel, id: data[nearest.index].id };
}"""


def get_chart_value(canvas, expression):
    return canvas.evaluate(f"(canvas) => Chart.getChart(canvas).{expression}")


def fetch_clusters(api, job):
    return fetch_view(api, job, "clusters")["clusters"]


def test_cluster_cards_show_explanations_and_diagnostics_show_fit(page, api, customer_job):
    open_job(page, customer_job)
    expect(get_cluster_cards(page)).to_have_count(3)
    for card, cluster in zip(
        get_cluster_cards(page).all(), fetch_clusters(api, customer_job), strict=True
    ):
        rule, feature = cluster["rule"], cluster["top_features"][0]
        for text in (
            cluster["name"],
            f"{cluster['size']} samples",
            rule["text"],
            feature["feature"],
            f"precision {rule['precision']:.0%} · recall {rule['recall']:.0%}",
            cluster["exemplar_ids"][0],
        ):
            expect(card).to_contain_text(text)
    open_tab(page, "Diagnostics")
    diagnostics = fetch_view(api, customer_job, "diagnostics")
    weighted_columns = get_column(get_card(page, "Column weights"), 1).all_inner_texts()
    assert sorted(weighted_columns) == ["age", "income", "plan"]
    expect(get_column(get_card(page, "Candidates tried"), 1).first).to_have_text(
        diagnostics["candidates_tried"][0]["route"]
    )
    for title in ("Affinity", "Spectrum"):
        assert get_card(page, title).locator("canvas").evaluate(COUNT_COLORS_SCRIPT) > 1


def test_map_supports_hover_click_highlight_and_zoom(page, api, customer_job):
    open_job(page, customer_job)
    canvas = get_card(page, "Map").locator("canvas")
    canvas.hover()
    point = canvas.evaluate(FIND_POINT_SCRIPT)
    name = fetch_clusters(api, customer_job)[point["label"]]["name"]
    canvas.hover(position=point["position"])
    wait_until(lambda: get_chart_value(canvas, "tooltip.body?.[0].lines") == [name])
    [hovered_id] = get_chart_value(canvas, "tooltip.title")
    assert hovered_id.partition("-")[0] == point["id"].partition("-")[0]
    canvas.click(position=point["position"])
    expect(page.get_by_role("dialog").locator("h3")).to_have_text(hovered_id)
    close_sample_dialog(page)

    page.get_by_role("group", name="Legend").get_by_role("button", name=name).click()
    expect(get_cluster_cards(page)).to_contain_text([name])
    expect(get_cluster_cards(page)).to_have_count(1)
    colors = get_chart_value(canvas, "data.datasets.map((dataset) => dataset.backgroundColor)")
    assert colors[0] == colors[2] != colors[1]
    click_button(page, "Zoom in")
    assert get_chart_value(canvas, "getZoomLevel()") > 1
    x_min = get_chart_value(canvas, "scales.x.min")
    canvas.drag_to(
        canvas, source_position={"x": 50, "y": 99}, target_position={"x": 150, "y": 99}, steps=4
    )
    assert get_chart_value(canvas, "scales.x.min") < x_min
    click_button(page, "Reset zoom")
    assert get_chart_value(canvas, "getZoomLevel()") == 1


def test_samples_tab_pages_sorts_and_finds_id(page, api, customer_job):
    def expect_ids(**query):
        items = fetch_view(api, customer_job, "samples", limit=25, **query)["items"]
        expect(get_column(get_card(page, "Samples"), 1)).to_have_text([x["id"] for x in items])

    open_job(page, customer_job)
    get_cluster_cards(page).first.get_by_role("link", name="Members").click()
    expect_ids(cluster=0, sort="-confidence")
    click_button(page, "Next")
    expect_ids(cluster=0, sort="-confidence", offset=25)
    expect(page.get_by_role("status")).to_have_text("26–50 of 60")
    page.get_by_label("Order").select_option("Most unusual first")
    expect_ids(cluster=0, sort="-outlier_score")
    page.get_by_label("Sample id").fill("firms-0-7")  # In another cluster.
    click_button(page, "Find")
    expect_ids(id="firms-0-7")
    page.get_by_label("Sample id").fill("nobody")
    click_button(page, "Find")
    expect(get_card(page, "Samples")).to_contain_text("No sample has the id “nobody”")


def test_sample_dialog_survives_double_click_and_follows_history(page, api, customer_job):
    sample = fetch_view(api, customer_job, "samples/0")
    neighbor = fetch_view(api, customer_job, "samples/0/neighbors")["neighbors"][0]
    open_job(page, customer_job)
    open_tab(page, "Samples")
    page.get_by_role("button", name=sample["id"], exact=True).dblclick()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("h3")).to_have_text(sample["id"])
    expect(get_property(dialog, "Second best")).to_contain_text(sample["second_cluster_name"])
    expect(dialog).to_contain_text(sample["evidence"][0]["description"])
    expect(dialog).to_contain_text(f"income{sample['values']['income']}")

    dialog.locator(".neighbors button").first.dblclick()
    expect(dialog.locator("h3")).to_have_text(neighbor["id"])
    page.go_back()
    expect(dialog.locator("h3")).to_have_text(sample["id"])
    page.go_back()
    expect(dialog).to_have_count(0)
    expect(get_card(page, "Samples")).to_be_visible()
    page.go_forward()
    dialog.locator(".neighbors button").first.click()
    expect(dialog.locator("h3")).to_have_text(neighbor["id"])
    page.keyboard.press("Escape")
    page.wait_for_function("() => history.state === null")
    page.go_back()
    expect(get_card(page, "Map")).to_be_visible()
    expect(dialog).to_have_count(0)


def test_recut_compare_and_split_open_derived_jobs(page, api, customer_job):
    open_job(page, customer_job)
    click_button(page, "Another number")
    submit_dialog(page, "Number of clusters", "2", "Show")
    expect(get_cluster_cards(page)).to_have_count(2)
    comparison = fetch_view(api, {"id": get_id_from_url(page)}, f"compare/{customer_job['id']}")
    open_tab(page, "Compare")
    expect(get_property(page, "Agreement")).to_have_text(f"{comparison['ari']:.2f}")
    counts = [str(count or "") for row in comparison["contingency"]["counts"] for count in row]
    expect(page.locator("td.count")).to_have_text(counts)
    moved_card = get_card(page, "Rows that moved")
    click_button(moved_card, "Next")
    expect(get_column(moved_card, 1)).to_have_text([row["id"] for row in comparison["moved"][25:]])

    open_tab(page, "Clusters")
    size = int(re.search(r"(\d+) samples", get_cluster_cards(page).first.inner_text())[1])
    click_button(get_cluster_cards(page).first, "Split")
    submit_dialog(page, "Number of clusters", "2", "Split")
    expect(get_property(page, "Samples")).to_have_text(str(size))
    expect(page.get_by_role("link", name="Split of cluster 0")).to_be_visible()


def test_run_on_new_data_keeps_names_and_shows_label_gap_and_outliers(page, api):
    reference = api.cluster(CUSTOMERS, n_clusters=3, outliers="separate")
    rename_cluster(api, reference, 2, "Firms")
    records = make_customers({"students": 60, "firms": 40, "retirees": 45}, seed=1)
    records.append({"customer_id": "typo", "income": 9e6, "age": 300, "plan": "free"})
    open_job(page, reference)
    choose_file(page, "Run on new data", "week2.csv", encode_csv(records))
    expect(page.get_by_label("Match an earlier job")).to_have_value(reference["id"])
    click_button(page, "Find clusters")
    expect(get_card(page, "Changes")).to_contain_text("1 new, 1 gone")
    expect(get_cluster_cards(page).locator(".cluster-number")).to_have_text(["0", "2", "3"])
    expect(get_cluster_cards(page).nth(1).locator("h3")).to_contain_text("Firms")
    outliers = get_cluster_cards(page).last
    expect(outliers.locator("h3")).to_have_text("Outliers")
    outliers.get_by_role("link", name="Members").click()
    click_button(page, "typo")
    expect(get_property(page.get_by_role("dialog"), "Cluster")).to_have_text("Outliers")


def test_prediction_shows_drift_pages_and_downloads(page, customer_job):
    records = make_customers({"firms": 60}, seed=2)
    open_job(page, customer_job, "tab=predict")
    choose_file(page, "Choose a file", "other.csv", b"a,b\n1,2\n3,4\n")
    expect(page.get_by_role("alert")).to_contain_text("income")
    choose_file(page, "Choose a file", "firms.csv", encode_csv(records))
    expect(get_card(page, "Drift")).to_contain_text("other shares than in the training data")
    click_button(page, "Next")
    expected_ids = [record["customer_id"] for record in records[25:50]]
    expect(get_column(get_card(page, "Predictions"), 1)).to_have_text(expected_ids)
    name, content = download_file(page, "Download predictions")
    assert re.fullmatch(r"firms-\w{8}-predictions.csv", name)
    assert len(content.splitlines()) == 61


def test_downloads_have_distinct_names_and_report_failures(page, api):
    job = api.cluster(CUSTOMERS, n_clusters=3, name="Küche/März")
    open_job(page, job, "tab=downloads")
    for title, button, route, suffix in (
        ("Table", "CSV", "export", "export.csv"),
        ("Labels", "CSV", "labels?format=csv", "labels.csv"),
        ("Report", "HTML", "report", "report.html"),
    ):
        expected = (
            f"Küche-März-{job['id'][-8:]}-{suffix}",
            api.get(f"/v1/jobs/{job['id']}/{route}").content,
        )
        assert download_file(get_card(page, title), button) == expected
    api.delete(job["links"]["dataset"])
    click_button(page, "Download table")
    expect(page.get_by_role("alert")).to_contain_text("dataset_deleted")


def test_markup_in_names_ids_and_values_renders_as_text(page):
    content = CUSTOMERS.decode()
    for text in ("students", "income", "free"):
        content = content.replace(text, f"{MARKUP}{text}")
    drop_file(page, f"{MARKUP}.csv", content.encode())
    expect(page.locator("h1")).to_have_text(f"{MARKUP}.csv")
    expect(page.get_by_label(f"Type of {MARKUP}income")).to_be_visible()
    page.get_by_label("Tags").fill(MARKUP)
    page.get_by_label("Number of clusters").fill("3")
    click_button(page, "Find clusters")
    card = get_cluster_cards(page).first
    click_button(card, "Rename")
    submit_dialog(page, "Name", f"{MARKUP}name", "Save")
    expect(page.get_by_role("group", name="Legend")).to_contain_text(f"{MARKUP}name")
    card.locator(".chip").first.click()
    for text in ("students", "income", "free", "name"):
        expect(page.get_by_role("dialog")).to_contain_text(f"{MARKUP}{text}")
    assert page.locator("img[src=x]").count() == 0


def test_image_job_shows_typical_images_and_paged_gallery(page, image_job):
    open_job(page, image_job)
    expect(get_property(page, "Accuracy")).to_have_text("100.0%")
    for card in get_cluster_cards(page).all():
        names = card.locator("img").evaluate_all("(images) => images.map((image) => image.alt)")
        assert len({name.partition("/")[0] for name in names}) == 1
        expect_image_loaded(card.locator("img").first)
    open_tab(page, "Samples")
    expect(page.locator(".gallery img")).to_have_count(48)
    click_button(page, "Next")
    expect(page.locator(".gallery img")).to_have_count(6)
    expect_image_loaded(page.locator(".gallery img").last)


def test_result_with_100_clusters_renders_in_batches_without_fetching_all_rows(page, api):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(100, 8)).repeat(21, axis=0) + rng.normal(0, 0.01, (2100, 8))
    job = api.cluster(encode_npy(samples), n_clusters=100, route="mixture")
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    open_job(page, job)
    expect(get_cluster_cards(page)).to_have_count(12)
    expect(get_card(page, "Map")).to_contain_text("estimated from 2,000 samples")
    page.get_by_role("group", name="Legend").get_by_role("button").nth(99).click()
    get_cluster_cards(page).get_by_role("link", name="Members").click()
    expect(get_column(get_card(page, "Samples"), 2).first).to_contain_text("99")
    assert [url for url in urls if re.search(r"/v1/.*/(labels|samples)(?!.*limit=)", url)] == []


def test_pages_at_phone_width_show_whole_ids_without_overflow(page, api, image_job):
    prefix = "0123456789abcdef" * 5
    job = api.cluster(CUSTOMERS.replace(b"students", prefix.encode()), n_clusters=3, name=prefix)
    page.set_viewport_size({"width": 360, "height": 740})
    tabs = (
        "predict",
        "diagnostics",
        "downloads",
        f"compare&other={job['id']}",
        "clusters",
        "samples&cluster=0",
    )
    for path in (
        "",
        "jobs",
        "datasets",
        f"datasets/{job['dataset_id']}",
        f"jobs/{image_job['id']}",
        *(f"jobs/{job['id']}?tab={tab}" for tab in tabs),
    ):
        page.goto(f"/#/{path}")
        expect(page.locator("main:not([inert]) h1")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    chip = get_card(page, "Samples").locator(".chip").first
    expect(chip).to_contain_text(prefix)
    expect(chip).to_be_visible()
    assert chip.evaluate("(chip) => chip.scrollWidth <= chip.clientWidth && chip.clientWidth < 360")


def test_integer_ids_past_53_bits_keep_their_digits(page, api):
    ids = [2**62 + 2 * number + 1 for number in range(150)]
    records = [
        x | {"customer_id": y} for x, y in zip(make_customers(SEGMENT_SIZES), ids, strict=True)
    ]
    open_job(
        page, api.cluster(encode_csv(records), n_clusters=3, id_column="customer_id"), "tab=samples"
    )
    expect(get_column(page, 1)).to_have_text([str(sample_id) for sample_id in ids[:25]])


def test_result_of_earlier_release_opens_and_names_views_that_need_rerun(page, tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/v1.zip", tmp_path)
    with Server(tmp_path, command="api") as server, server.client() as api:
        job = api.fetch("/v1/jobs", status="succeeded")["items"][0]
        page.goto(f"{server.url}/#/jobs/{job['id']}")
        expect(get_cluster_cards(page)).to_have_count(job["summary"]["n_clusters"])
        expect(page.get_by_text("rerun_required")).to_be_visible()
        expect(page.get_by_text("Other numbers of clusters need a rerun")).to_be_visible()
        open_tab(page, "Diagnostics")
        expect(get_card(page, "Affinity")).to_be_visible()
        open_tab(page, "Samples")
        get_card(page, "Samples").locator(".chip, .image-button").first.click()
        expect(get_property(page.get_by_role("dialog"), "Confidence")).to_be_visible()
        close_sample_dialog(page)
        page.get_by_label("Order").select_option("Most unusual first")
        expect(page.get_by_role("alert")).to_contain_text("rerun_required")
