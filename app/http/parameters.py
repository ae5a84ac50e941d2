"""Request parameters that several resources share."""

from typing import Annotated

from fastapi import Header, Path, Query

WAIT_QUERY = Query(ge=0, le=86_400, description="Seconds to wait for the task to finish.")
Wait = Annotated[float, WAIT_QUERY]
_IDEMPOTENCY_HELP = "Repeating a request with the same key returns the resource of the first."
IdempotencyKey = Annotated[str, Header(pattern=r"^[ -~]{0,255}$", description=_IDEMPOTENCY_HELP)]
SampleIndex = Annotated[int, Path(ge=0, description="The row number, from 0.")]
