"""Running a function in a child process, for C calls that would hold the GIL and block the loop."""

import os
import pickle
import sys
from collections.abc import Callable

import anyio

from loomsc_core.errors import LoomError

# Parsed JSON takes up to 30 times its size, so concurrent children are limited.
_CHILD_LIMITER = anyio.CapacityLimiter(2)


async def run_in_subprocess[Result](function: Callable[[], Result]) -> Result:
    """Return the result of the picklable `function`, or raise its LoomError or OSError.

    Each call starts a new interpreter: a pooled process would keep its peak memory.
    """
    async with _CHILD_LIMITER:
        process = await anyio.run_process(
            [sys.executable, "-P", "-m", __name__],  # -P: a user's app.py must not shadow `app`.
            input=pickle.dumps(function),
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stderr=None,
            start_new_session=True,  # Ctrl-C is for the server, which finishes the request.
        )
    result: Result | Exception = pickle.loads(process.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def _run_child() -> None:
    try:
        result = pickle.load(sys.stdin.buffer)()
    except (LoomError, OSError, MemoryError) as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _run_child()
