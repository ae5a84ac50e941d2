"""A customer table with known segments, and helpers for the tests that cluster it."""

import csv
import io

import numpy as np

# Mean income, mean age and plan.
SEGMENTS = {
    "students": (12_000, 22, "free"),
    "families": (55_000, 45, "family"),
    "firms": (160_000, 35, "business"),
    "retirees": (30_000, 75, "senior"),
}


def make_customers(sizes, seed=0):
    """Return shuffled records. An id is the segment's name, the seed and a number."""
    rng, records = np.random.default_rng(seed), []
    for segment, size in sizes.items():
        income, age, plan = SEGMENTS[segment]
        records += [
            {
                "customer_id": f"{segment}-{seed}-{number}",
                "income": round(income * rng.normal(1, 0.04), 2),
                "age": None if number == 3 else round(rng.normal(age, 1.5), 1),
                "plan": plan,
            }
            for number in range(size)
        ]
    return [records[index] for index in rng.permutation(len(records))]


def encode_csv(records):
    output = io.StringIO()
    writer = csv.DictWriter(output, list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return output.getvalue().encode()


def parse_csv(response):
    assert response.status_code == 200, response.text
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def fetch_view(api, job, route, **query):
    return api.fetch(f"/v1/jobs/{job['id']}/{route}", **query)


def derive_job(api, job, route, **fields):
    response = api.post(f"/v1/jobs/{job['id']}/{route}?wait=150", json=fields)
    assert (response.status_code, response.json()["status"]) == (200, "succeeded"), response.text
    return response.json()


def rename_cluster(api, job, label, name):
    return api.patch(f"/v1/jobs/{job['id']}/clusters/{label}", json={"name": name})


def get_label_by_segment(result):
    """Return the label of each segment in a labels response, in which no segment is divided."""
    pairs = {(x.split("-")[0], y) for x, y in zip(result["ids"], result["labels"], strict=True)}
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)
