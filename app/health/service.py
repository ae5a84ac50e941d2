"""Readiness checks."""

import asyncio
from collections.abc import Callable

import structlog
from anyio import fail_after, to_thread

from app.context import Context
from app.tasks import workers

_TIMEOUT_SECONDS = 4
logger = structlog.get_logger(__name__)


async def check_components(context: Context) -> dict[str, bool]:
    """Return, by component name, whether each component that a job needs is available."""
    alive: dict[str, int] = {}

    def count_workers() -> None:
        with context.database.transaction() as session:
            alive.update(workers.count_alive(context, session))

    checks = {
        "database": count_workers,
        "broker": context.broker.check,
        "storage": context.storage.check,
    }
    passed = await asyncio.gather(*(_run_check(name, check) for name, check in checks.items()))
    return {
        **dict(zip(checks, passed, strict=True)),
        "disk": context.storage.get_free_bytes() >= context.settings.min_free_bytes,
        **{f"{queue}_workers": count > 0 for queue, count in alive.items()},
    }


async def _run_check(name: str, check: Callable[[], None]) -> bool:
    try:
        with fail_after(_TIMEOUT_SECONDS):
            await to_thread.run_sync(check, abandon_on_cancel=True)
    except Exception as error:
        fields = {"cause": str(error).partition("\n")[0]}
        logger.warning("The %s is down: %s", name, type(error).__name__, **fields)
        return False
    return True
