"""The main process of a Celery worker. It imports torch, but only its pool's children use it."""

import gc
import importlib
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning

from app.context import Context
from app.db.models import Queue
from app.queue.broker import get_queue_name, make_celery
from worker.process import ProcessConfig
from worker.warmup import list_gpus

# A forked child inherits the torch import, so it replaces a killed child immediately. Forking is
# safe only on Linux, and before this process runs torch operations or initializes CUDA.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def run_worker(context: Context, *, queue: Queue) -> None:
    """Run a Celery worker with a prefork pool, until a stop signal.

    Parameters
    ----------
    context : Context
        Closed before the pool forks.
    queue : Queue
        The queue to consume.
    """
    settings = context.settings
    context.close()  # Connections must not cross a fork.
    importlib.import_module("loomsc_core.estimator")
    gc.freeze()  # Otherwise collections copy torch's pages into each child and delay exit.
    concurrency = getattr(settings, f"{queue}_concurrency") or _count_gpus() or 1
    has_small_job_process = queue == "train" and settings.small_job_seconds > 0
    # As root, Celery tells users to pass an option that only its own command has.
    warnings.simplefilter("ignore", SecurityWarning)
    with context.storage.scratch_directory() as directory:
        # A child handles signals only between torch calls, but its lease thread can poll a file.
        running_marker = directory / "running"
        running_marker.touch()

        def request_shutdown(**_: Any) -> None:
            running_marker.unlink(missing_ok=True)

        signals.worker_shutting_down.connect(request_shutdown)
        celery = make_celery(
            settings,
            worker_pool_start_method=_START_METHOD,
            worker_proc_alive_timeout=600,  # A child warms up before it reports.
            worker_lost_wait=0.1,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_redirect_stdouts=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            # Unpickling this registers the task in each child. Celery's `imports` setting would
            # search the working directory first, where a user may have a worker.py.
            loomsc_process_config=ProcessConfig(queue, running_marker, concurrency),
        )
        celery.set_default()
        worker = celery.Worker(
            queues=[get_queue_name(queue)],
            concurrency=concurrency + has_small_job_process,
            pool_cls="prefork",
            quiet=True,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        worker.start()


def _count_gpus() -> int:
    """Count GPUs in a child process, because the query may initialize CUDA."""
    with ProcessPoolExecutor(1, multiprocessing.get_context(_START_METHOD)) as executor:
        return len(executor.submit(list_gpus).result())
