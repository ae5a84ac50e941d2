"""Exports, references and predictions, which must behave alike locally and on a server."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from app import EXAMPLE
from tests.app.cli.running import CUSTOMERS, read_csv, run_command, run_for_json

pytestmark = pytest.mark.usefixtures("empty_directory")


def write_customers(path, is_kept):
    header, *lines = CUSTOMERS.read_text().splitlines(keepends=True)
    Path(path).write_text(header + "".join(x for i, x in enumerate(lines) if is_kept(i, x)))


def test_weekly_run_exports_predicts_and_keeps_cluster_numbers(target_arguments):
    outputs = ["--export", "first.csv", "--report", "report.html", "--model", "model"]
    first = run_for_json("cluster", CUSTOMERS, "-k4", *outputs, *target_arguments)
    names, rows = [cluster["name"] for cluster in first["clusters"]], read_csv("first.csv")
    assert [row["plan"] for row in rows] == [row["plan"] for row in read_csv(CUSTOMERS)]
    assert all(row["cluster_name"] == names[int(row["label"])] for row in rows)
    assert names[0] in Path("report.html").read_text()
    labels = {row["customer_id"]: row["label"] for row in rows}

    write_customers("next.csv", lambda index, line: ",free," not in line or index % 4 == 0)
    origin = ["--job", first["job_id"]] if target_arguments else ["--model", "model"]
    arguments = ["next.csv", *origin, "-o", "predicted.csv", "--details", *target_arguments]
    assert "Drift: cluster_shares" in run_command("predict", *arguments).stdout
    for row in read_csv("predicted.csv"):
        assert (row["label"], row["cluster_name"]) == (labels[row["id"]], names[int(row["label"])])

    outputs = ["--export", "second.csv", "--report", "report.html", "--model", "model"]
    arguments = ["next.csv", "-k4", "--reference", origin[1], *outputs, *target_arguments]
    summary = run_command("cluster", *arguments).stdout
    assert "Against the reference: matched 0, 1, 2, 3" in summary
    assert all(name in summary for name in names)
    assert "income >" in summary
    agreement = [row["label"] == labels[row["customer_id"]] for row in read_csv("second.csv")]
    assert np.mean(agreement) > 0.98
    # On a server, this is the downloaded model.
    predicted = run_for_json("predict", "next.csv", "--model", "model")
    assert predicted["labels"] == [int(row["label"]) for row in read_csv("second.csv")]


def test_directory_of_images_is_clustered_and_predicted(target_arguments):
    rng, patterns = np.random.default_rng(0), {"rows": np.s_[::2], "columns": np.s_[:, ::2]}
    for name, stripes in patterns.items():
        Path("images", name).mkdir(parents=True)
        for number in range(15):
            pixels = rng.integers(40, size=(8, 8), dtype=np.uint8)
            pixels[stripes] += 200
            Image.fromarray(pixels).save(f"images/{name}/{number}.png")
    outputs = ["--export", "out.csv", "--report", "report.html", "--model", "model"]
    arguments = ["images", "-k2", "--encoder", "none", *outputs, *target_arguments]
    summary = run_command("cluster", *arguments).stdout
    assert "in images: 30 images of 8x8 values" in summary
    assert "ACC 100.0%" in summary
    assert "data:image/jpeg" in Path("report.html").read_text()
    predicted = run_for_json("predict", "images", "--model", "model")
    expected = [(row["id"], int(row["label"])) for row in read_csv("out.csv")]
    assert list(zip(predicted["ids"], predicted["labels"], strict=True)) == expected


def test_model_file_fills_missing_values_with_training_means(target_arguments):
    arguments = ["-k4", "--missing", "mean", "--model", "model", *target_arguments]
    run_command("cluster", CUSTOMERS, *arguments)
    header, line = CUSTOMERS.read_text().splitlines()[:2]
    mean_age = np.mean([float(row["age"]) for row in read_csv(CUSTOMERS) if row["age"]])
    sample_id, _, rest = line.split(",", 2)
    Path("new.csv").write_text(f"{header}\n{sample_id},,{rest}\nC2,{mean_age},{rest}\n")
    missing, filled = run_for_json("predict", "new.csv", "--model", "model")["outlier_scores"]
    assert missing == pytest.approx(filled, rel=1e-3)

    message = run_command("cluster", EXAMPLE, "--reference", "model", status=1).stderr
    assert "cannot label example.csv" in message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --model"),
        (["--model", CUSTOMERS, "--job", "1"], "either --model"),
        (["--model", CUSTOMERS], "not a whole LoomSC model"),
        (["--model", "absent"], "absent: No such file"),
    ],
)
def test_predict_rejects_invalid_model_arguments(arguments, message):
    assert message in run_command("predict", EXAMPLE, *arguments, status=1).stderr


@pytest.mark.parametrize("command", ["cluster", "predict"])
def test_empty_source_is_not_read_as_working_directory(command):
    assert "it is empty" in run_command(command, "", "--model", "model", status=2).stderr
