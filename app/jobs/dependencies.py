"""The dependency that loads the job named in a route's path."""

from typing import Annotated

from fastapi import Depends

from app.auth.callers import CurrentCaller
from app.db.models import Job


def _get_current_job(caller: CurrentCaller, job_id: str) -> Job:
    return caller.get_task(Job, job_id)


CurrentJob = Annotated[Job, Depends(_get_current_job)]
