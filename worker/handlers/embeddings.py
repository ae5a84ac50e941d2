"""The embedding cache of a dataset."""

from pathlib import Path

import numpy as np
import structlog
from sqlalchemy import update

from app.context import Context
from app.datasets.service import get_dataset_prefix
from app.db.models import Dataset, Task
from app.errors import OUTAGE_ERRORS, Failure, ServiceError
from app.tasks.quotas import check_storage_quota
from loomsc_core.samples import Array

_FILE_PREFIX = "embeddings-"
# Other seeds and splits add entries, and a stored file cannot be evicted, so the total is bounded.
_MAX_CACHE_BYTES = 2**31

logger = structlog.get_logger(__name__)


class StoredEmbeddings:
    """An `EmbeddingCache` among a dataset's files, which is counted and deleted with them.

    A key determines its value, and `Storage.put` is atomic, so concurrent jobs need no lock.
    """

    def __init__(self, context: Context, dataset: Dataset) -> None:
        self._context, self._dataset = context, dataset
        self._prefix = get_dataset_prefix(dataset)

    def get(self, key: str, /) -> Array | None:
        try:
            path = self._context.storage.get_file(self._prefix, f"{_FILE_PREFIX}{key}.npy")
        except FileNotFoundError:
            return None
        embeddings: Array = np.load(path)
        return embeddings

    def __setitem__(self, key: str, value: Array, /) -> None:
        try:
            self._store_array(f"{_FILE_PREFIX}{key}.npy", value)
        except (ServiceError, OSError, *OUTAGE_ERRORS) as error:  # The job does not need the copy.
            logger.warning("No embeddings were cached: %s", Failure.from_error(error).message)

    def _store_array(self, name: str, value: Array) -> None:
        context, dataset, storage = self._context, self._dataset, self._context.storage
        directory = storage.get_directory(self._prefix)
        if _sum_file_sizes(directory, f"{_FILE_PREFIX}*") + value.nbytes > _MAX_CACHE_BYTES:
            return
        with context.database.transaction() as session:
            check_storage_quota(context, session, value.nbytes, owner=dataset.owner)
        with storage.scratch_directory() as scratch:
            np.save(scratch / name, value)
            storage.put(self._prefix, [scratch / name])
        # A total rather than an increment, so that two jobs that store one key count it once.
        n_bytes = _sum_file_sizes(storage.get_directory(self._prefix), "*")
        statement = update(Task).where(Task.id == dataset.id, Task.n_bytes < n_bytes)
        context.database.execute(statement.values(n_bytes=n_bytes))


def _sum_file_sizes(directory: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in directory.glob(pattern))
