"""The embedding cache is stored, counted and deleted with its dataset."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.context import Context
from app.db.models import Dataset, generate_id
from app.settings import Settings
from app.tasks.lifecycle import delete_task, delete_task_files
from app.tasks.queries import get_task
from worker.handlers.embeddings import StoredEmbeddings

KEY, EMBEDDINGS = "a" * 64, np.ones((100, 8), np.float16)


@pytest.fixture(params=[None, "memory:///"], ids=["local", "object_store"])
def context(request, tmp_path):
    settings = Settings(data_dir=tmp_path, storage_url=request.param, max_owner_bytes=100_000)
    context = Context.open(settings)
    context.prepare()
    yield context
    context.close()


@pytest.fixture
def dataset(context):
    task_id = generate_id()
    dataset = Dataset(id=task_id, owner="o", queue="light", status="succeeded")
    dataset.result = f"{task_id}/attempt"
    with context.database.transaction() as session:
        session.add(dataset)
    return dataset


def test_concurrent_writes_of_one_key_are_counted_once_and_survive_sweep(context, dataset):
    cache = StoredEmbeddings(context, dataset)
    assert cache.get(KEY) is None
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(cache.__setitem__, [KEY] * 4, [EMBEDDINGS] * 4))
    delete_task_files(context, dataset.id)
    np.testing.assert_array_equal(StoredEmbeddings(context, dataset).get(KEY), EMBEDDINGS)
    n_bytes = get_task(context, Dataset, owner="o", task_id=dataset.id).n_bytes
    assert EMBEDDINGS.nbytes < n_bytes < 2 * EMBEDDINGS.nbytes
    delete_task(context, Dataset, owner="o", task_id=dataset.id)
    assert cache.get(KEY) is None


def test_write_past_quota_is_skipped(context, dataset):
    cache = StoredEmbeddings(context, dataset)
    cache[KEY] = np.ones((10_000, 8), np.float16)
    assert cache.get(KEY) is None
