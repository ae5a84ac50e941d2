"""Reference jobs, and predictions of typed tables and text with their drift."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from app import EXAMPLE
from benchmarks.harness.service import assert_problem
from tests.e2e.customers import (
    derive_job,
    encode_csv,
    fetch_view,
    get_label_by_segment,
    make_customers,
    parse_csv,
    rename_cluster,
)

SIZES = {"students": 90, "families": 70, "firms": 50}
RECORDS = make_customers(SIZES)
TOPICS = (
    "refund invoice payment charged billing card receipt overcharged",
    "password login locked reset account signin username token",
)


@pytest.fixture(scope="module")
def job(api):
    job = api.cluster(encode_csv(RECORDS), n_clusters=3)
    rename_cluster(api, job, 2, "Firms").raise_for_status()
    return job


def predict(api, job, **body):
    response = api.post(f"{job['links']['predict']}?wait=150", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def fetch_names(api, job):
    return {x["label"]: x["name"] for x in fetch_view(api, job, "clusters")["clusters"]}


def test_rerun_without_shared_ids_keeps_numbers_and_names(api, job):
    records = make_customers({"firms": 100, "retirees": 80, "students": 60}, seed=1)
    rerun = api.cluster(encode_csv(records), n_clusters=3, reference_job_id=job["id"])
    expected = {"students": 0, "firms": 2, "retirees": 3}
    assert get_label_by_segment(fetch_view(api, rerun, "labels")) == expected
    assert get_label_by_segment(predict(api, rerun, samples=records)) == expected
    reference, names = rerun["reference"], fetch_names(api, rerun)
    assert (reference["matched"], reference["new"], reference["gone"]) == ([0, 2], [3], [1])
    assert (names[0], names[2]) == (fetch_names(api, job)[0], "Firms")
    assert "is gone" in api.get(f"/v1/jobs/{rerun['id']}/report").text
    assert set(fetch_view(api, rerun, "hierarchy")["leaf_labels"]) == {0, 2, 3}

    records = make_customers({"families": 100, "firms": 60}, seed=2)
    third = api.cluster(encode_csv(records), n_clusters=2, reference_job_id=rerun["id"])
    assert get_label_by_segment(fetch_view(api, third, "labels")) == {"families": 4, "firms": 2}
    assert fetch_names(api, third)[2] == "Firms"


def test_reference_on_same_dataset_is_matched_by_row(api, job):
    recut = derive_job(api, job, "recut", n_clusters=2, reference_job_id=job["id"])
    reference = recut["reference"]
    assert reference["matched_by"] == "row"
    assert [len(reference[key]) for key in ("matched", "shifted", "gone")] == [1, 1, 1]


def test_reference_with_other_columns_is_matched_by_id(api, job):
    kept = [record for record in RECORDS if not record["customer_id"].startswith("students")]
    records = [{"customer_id": x["customer_id"], "spend": x["income"]} for x in kept]
    rerun = api.cluster(encode_csv(records), n_clusters=2, reference_job_id=job["id"])
    assert rerun["reference"]["matched_by"] == "id"
    assert get_label_by_segment(fetch_view(api, rerun, "labels")) == {"families": 1, "firms": 2}


def test_unrelated_reference_fails_with_its_cause(api, job):
    failed = api.send_file("/v1/jobs?wait=150", EXAMPLE, reference_job_id=job["id"]).json()
    assert failed["error"]["code"] == "column_mismatch"
    assert "'income'" in failed["error"]["message"]


def encode_stripe_archive(side, directions):
    y, x = np.mgrid[:side, :side] * 16 / side
    rng, output = np.random.default_rng(side), io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for index, direction in enumerate(directions):
            pixels = 128 + 100 * np.sin((x, y)[direction]) + rng.normal(0, 4, x.shape)
            with archive.open(f"{side}-{index:02}.png", "w") as file:
                Image.fromarray(pixels.astype(np.uint8)).save(file, "PNG")
    return output.getvalue()


def test_reference_with_other_image_size_keeps_numbers(api):
    first = api.cluster(encode_stripe_archive(16, [0] * 25 + [1] * 15), n_clusters=2)
    directions = [0] * 15 + [1] * 25
    dataset = api.upload(encode_stripe_archive(20, directions))
    assert predict(api, first, dataset_id=dataset["id"])["labels"] == directions
    rerun = api.wait_for_task(api.submit(dataset, n_clusters=2, reference_job_id=first["id"]))
    assert rerun["reference"]["matched_by"] == "model"


def test_record_gets_same_answer_alone_in_batch_and_from_dataset(api, job):
    unusual = [
        {"customer_id": "a", "income": 160_000, "age": None, "plan": "unseen"},
        {"customer_id": "b", "income": None, "age": 22, "plan": None},
        {"customer_id": "c", "income": 55_000, "age": 45, "plan": "007"},
    ]
    batch = predict(api, job, samples=unusual + RECORDS)
    assert batch["labels"][3:] == fetch_view(api, job, "labels")["labels"]
    stored = predict(api, job, dataset_id=api.upload(encode_csv(unusual + RECORDS[:2]))["id"])
    assert stored["ids"] == batch["ids"][:5]
    for index, record in enumerate(unusual):
        alone = predict(api, job, samples=[record])
        cells = predict(api, job, samples=[list(record.values())[1:]])
        for name in ("labels", "second_labels", "confidence", "outlier_scores"):
            actual = [alone[name][0], cells[name][0], stored[name][index]]
            assert actual == pytest.approx([batch[name][index]] * 3, abs=1e-3)


def test_dataset_with_other_inferred_types_is_read_like_training_data(api):
    rng = np.random.default_rng(0)
    codes = ("01234", "A7")
    records = [{"amount": rng.normal(i % 2 * 9), "kind": codes[i % 2]} for i in range(80)]
    job = api.cluster(encode_csv(records), n_clusters=2)
    dataset = api.upload(encode_csv(records[::2]))
    expected = fetch_view(api, job, "labels")["outlier_scores"][::2]
    actual = predict(api, job, dataset_id=dataset["id"])["outlier_scores"]
    assert actual == pytest.approx(expected, abs=1e-3)


def test_prediction_reports_drift_only_for_changed_data(api, job):
    assert not predict(api, job, samples=make_customers(SIZES, seed=3))["drift"]["is_drifted"]
    skewed = predict(api, job, samples=make_customers({"firms": 200, "students": 10}, seed=3))
    assert "cluster_shares" in skewed["drift"]["reasons"]
    novel = predict(api, job, samples=make_customers(SIZES | {"retirees": 80}, seed=3))
    assert "outlier_share" in novel["drift"]["reasons"]


def test_prediction_details_carry_cluster_names(api, job):
    link = f"{job['links']['predict']}?format=csv&details=true"
    rows = parse_csv(api.post(link, json={"samples": make_customers({"firms": 2}, seed=4)}))
    assert [row["cluster_name"] for row in rows] == ["Firms", "Firms"]


def test_list_of_strings_is_predicted_by_text_job(api, job):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(TOPICS[index % 2].split(), 7)) for index in range(80)]
    table = encode_csv([{"ticket": text} for text in texts])
    fields = {"n_clusters": 2, "encoder": "tfidf", "column_types": "ticket:text"}
    text_job = api.cluster(table, **fields)
    expected = fetch_view(api, text_job, "labels")["labels"][:4]
    labels = predict(api, text_job, samples=["", *texts[:4], None])["labels"]
    assert (len(labels), labels[1:5]) == (6, expected)
    exemplar = fetch_view(api, text_job, "clusters")["clusters"][0]["exemplars"][0]
    assert texts[exemplar] in api.get(f"/v1/jobs/{text_job['id']}/report").text
    assert_problem(api.post(job["links"]["predict"], json={"samples": texts}), 422, "wrong_shape")
