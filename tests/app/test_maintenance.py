import os
import time

import pytest

from app.db.models import Dataset, generate_id
from app.maintenance import delete_expired_records, sweep_files
from app.tasks.lifecycle import store_upload
from tests.app.factories import (
    create_queued_job,
    create_ready_dataset,
    create_unread_dataset,
    reload_task,
)

SHORT_SECONDS = 0.001


def is_stored(context, task):
    return context.storage.get_directory(task.upload_prefix).exists()


def test_sweep_deletes_upload_of_killed_request(open_context, tmp_path):
    context = open_context(orphan_seconds=SHORT_SECONDS)
    waiting, orphan = create_unread_dataset(context), Dataset(id=generate_id())
    (tmp_path / "file").write_text("1,2")
    with pytest.raises(SystemExit), store_upload(context, orphan, tmp_path / "file"):
        raise SystemExit
    assert is_stored(context, orphan)
    time.sleep(0.01)
    sweep_files(context)
    assert not is_stored(context, orphan)
    assert is_stored(context, waiting)


def test_sweep_deletes_upload_left_by_dead_worker(open_context):
    context = open_context(lease_seconds=SHORT_SECONDS)
    dataset = create_ready_dataset(context)
    assert is_stored(context, dataset)
    time.sleep(0.01)
    sweep_files(context)
    assert not is_stored(context, dataset)


def test_sweep_with_wrong_database_deletes_nothing(open_context, tmp_path):
    context = open_context(orphan_seconds=SHORT_SECONDS)
    dataset = create_unread_dataset(context)
    sweep_files(open_context(database_url=f"sqlite:///{tmp_path}/other.sqlite"))
    assert is_stored(context, dataset)


def test_sweep_deletes_only_unlocked_scratch_directories(context):
    with context.storage.scratch_directory() as live:
        dead = live.parent.with_name("dead")
        dead.mkdir()
        (dead / "lock").touch()
        for directory in (dead, live.parent):
            os.utime(directory, (0, 0))
        sweep_files(context)
        assert (live.exists(), dead.exists()) == (True, False)


def test_retention_deletes_only_unused_tasks_when_configured(context, open_context):
    idle, used = create_ready_dataset(context), create_ready_dataset(context)
    create_queued_job(context, used)
    time.sleep(0.01)
    delete_expired_records(context)
    assert reload_task(context, idle)
    delete_expired_records(open_context(retention_days=1e-9))
    assert reload_task(context, idle) is None
    assert reload_task(context, used)
