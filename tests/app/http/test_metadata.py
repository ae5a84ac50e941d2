import pytest

from benchmarks.harness.service import assert_problem
from tests.app.factories import create_ready_dataset


@pytest.fixture(params=["jobs", "datasets"])
def path(request):
    return f"/v1/{request.param}"


@pytest.fixture
def client(context, open_client):
    return open_client(context)


@pytest.fixture
def create_task(context, client, path):
    dataset = create_ready_dataset(context, "default")
    source = {"data": {"dataset_id": dataset.id}} if "jobs" in path else {"content": b"1,2\n3,4\n"}
    return lambda **query: client.post(path, params=query | {"wait": 0}, **source)


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_lists_filter_by_name_tags_and_search(client, path, create_task):
    first = create_task(name="Übung 1", tags="weekly, eu,weekly").json()
    second = create_task(name="Übung 10%", tags=["weekly", 'é"_']).json()
    assert first["tags"] == ["weekly", "eu"]

    def list_ids(**query):
        return [item["id"] for item in client.get(path, params=query).json()["items"]]

    assert list_ids(name="U\u0308bung 1") == list_ids(tag=["eu", "weekly"]) == [first["id"]]
    assert list_ids(tag='é"_') == list_ids(search="%") == [second["id"]]
    assert list_ids(tag="weekly") == list_ids(search="BUNG") == [second["id"], first["id"]]
    assert list_ids(tag="week") == list_ids(name="Übung") == []
    assert_problem(client.get(path, params={"name": "\0"}), 422, "invalid_request")


def test_patch_changes_only_sent_fields_and_the_etag(client, context, path, create_task):
    task = create_task(name="old", tags="a").json()
    link = task["links"]["self"]
    if "jobs" in path:
        client.post(task["links"]["cancel"])  # A finished task must not be served from a cache.
    etag = client.get(link).headers["etag"]
    assert client.patch(link, json={"name": "<b>new</b>"}).json()["tags"] == ["a"]
    assert client.get(link, headers={"If-None-Match": etag}).json()["name"] == "<b>new</b>"
    assert client.patch(link, data={"tags": "b,c"}).json()["name"] == "<b>new</b>"
    assert client.patch(link, json={"name": None}).json()["name"] is None
    assert client.get(link).json()["tags"] == ["b", "c"]
    for fields in [{"name": "a\nb"}, {"name": "x" * 201}, {"tags": [1]}, {"status": "failed"}]:
        problem = assert_problem(client.patch(link, json=fields), 422)
        assert [problem["field"]] == list(fields)
