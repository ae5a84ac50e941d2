"""Celery's configuration, and message publishing.

A message only wakes a worker, which then claims the next task from the database. A lost, late or
duplicate message can therefore delay a task, but never lose or repeat it.
"""

from typing import Any

import structlog
from celery import Celery

from app.db.models import Queue
from app.redis_url import parse_redis_url
from app.settings import Settings

WAKE_TASK = "loomsc.wake"
_TIMEOUT_SECONDS = 2

logger = structlog.get_logger(__name__)


def get_queue_name(queue: Queue) -> str:
    """Return the broker's name for `queue`."""
    return f"loomsc.{queue}"


def make_celery(settings: Settings, *, retry: bool = True, **config: Any) -> Celery:
    """Create a Celery application for the configured broker.

    Parameters
    ----------
    settings : Settings
        The service's settings.
    retry : bool, optional
        If False, connecting to an unavailable broker raises immediately.
    **config : Any
        Additional Celery settings.

    Returns
    -------
    Celery
        An application that is not set as Celery's current one.
    """
    options: dict[str, Any] = {} if retry else {"max_retries": 0}
    if settings.broker_url is None:
        url = "sqlite://localhost"
        options["path"] = str(settings.data_dir / "queue.sqlite")
        config["broker_transport"] = "app.queue.sqlite_transport:Transport"
        config["task_acks_late"] = True  # Prevents a busy worker from reserving more messages.
    else:
        redis = parse_redis_url(settings.broker_url, password=settings.broker_password)
        url, config["broker_use_ssl"] = redis.url, redis.tls_options or False
        timeouts = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
        options |= timeouts | redis.transport_options
        if "sentinel_kwargs" in options:
            options["sentinel_kwargs"] |= timeouts
        # Messages are acknowledged before the work starts, so no job can outlive this.
        options["visibility_timeout"] = settings.lease_seconds
        config["worker_disable_prefetch"] = True
    celery = Celery("loomsc", set_as_current=False)
    celery.conf.update(
        # Not broker_url, which an unrelated CELERY_BROKER_URL variable would override.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport_options=options,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_publish_retry=False,
        **config,
    )
    return celery


class Broker:
    """Publishes wake messages."""

    def __init__(self, settings: Settings) -> None:
        self._celery = make_celery(settings, retry=False)

    def wake(self, queue: Queue, task_id: str, *, times: int = 1) -> None:
        """Publish wake messages, after the task's transaction has committed.

        This never raises: idle workers also poll for tasks whose message was lost.

        Parameters
        ----------
        queue : Queue
            The queue of the task.
        task_id : str
            The id of the task.
        times : int, optional
            The number of messages.
        """
        try:
            for _ in range(times):
                self._celery.send_task(WAKE_TASK, [task_id], queue=get_queue_name(queue))
        except Exception as error:
            logger.warning("Publishing to the broker failed: %s", type(error).__name__)

    def check(self) -> None:
        """Raise if the broker is unreachable."""
        with self._celery.connection_for_write() as connection:
            channel: Any = connection.default_channel
            channel.queue_declare(get_queue_name("light"))

    def close(self) -> None:
        """Close the broker connections."""
        self._celery.close()
