from contextlib import closing

from app.context import Context
from app.settings import Settings
from app.tasks import leases
from tests.app.factories import CPU, create_queued_job, create_ready_dataset
from worker.attempt import Attempt
from worker.monitor import JobMonitor


def test_next_attempt_loads_checkpoint_or_none_if_missing(tmp_path):
    with closing(Context.open(Settings(data_dir=tmp_path))) as context:
        context.prepare()
        job = create_queued_job(context, create_ready_dataset(context))
        first = leases.claim_task(context, CPU)
        JobMonitor(Attempt(first, "cpu", tmp_path)).save_checkpoint(b"state")
        first.release()

        monitor = JobMonitor(Attempt(leases.claim_task(context, CPU), "cpu", tmp_path))
        assert monitor.load_checkpoint() == b"state"
        context.storage.delete(job.id)
        assert monitor.load_checkpoint() is None
