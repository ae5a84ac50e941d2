"""Retries and preflight requests, against a real server."""

import httpx
import numpy as np
import pytest

from app import EXAMPLE
from app.client import ApiError, Client
from benchmarks.harness.service import Server

LARGE_ARRAY = np.zeros((1000, 1000), np.float32)


def test_lost_response_is_retried_without_duplicate(server):
    lost_ids = []

    def lose_first_response(response):
        response.read()
        if response.request.method == "POST" and response.json()["id"] not in lost_ids:
            lost_ids.append(response.json()["id"])
            raise httpx.ReadError("Connection reset")

    with Client(server.url) as client:
        client._http.event_hooks["response"] = [lose_first_response]
        dataset = client.upload(EXAMPLE)
        job = client.wait(client.submit(dataset, n_clusters=3))
    assert lost_ids == [dataset.id, job.id]


def test_explicit_idempotency_key_returns_same_dataset_after_preflight(server):
    array = np.random.default_rng(0).random((20_000, 16))
    with Client(server.url) as client:
        first, second = (client.upload(array, idempotency_key="large") for _ in range(2))
    assert (first.id, first.n_samples) == (second.id, 20_000)


def test_rejected_upload_sends_no_bytes(tmp_path):
    settings = {"api_keys": "lab:secret,lab:viewer:read", "max_upload_bytes": 2_000_000}
    cases = [
        ("secret", {}, 413),
        ("wrong", {}, 401),
        ("viewer", {}, 403),
        ("secret", {"k": 1}, 422),
    ]
    with Server(tmp_path, command="api", **settings) as server:
        for api_key, options, expected_status in cases:
            progress = []
            with Client(server.url, api_key=api_key) as client, pytest.raises(ApiError) as raised:
                client.upload(LARGE_ARRAY, on_sent=progress.append, **options)
            assert (raised.value.status, progress) == (expected_status, [])
