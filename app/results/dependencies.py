"""The dependency that gives a result route its job, files and dataset."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request, Response
from pydantic import BaseModel

from app.auth.callers import CurrentCaller
from app.db.models import Dataset
from app.http.caching import respond_with_etag
from app.http.responses import JsonResponse
from app.jobs.dependencies import CurrentJob
from app.results import service
from app.results.files import ResultFiles
from app.results.samples import SampleSource
from app.tasks.queries import get_result_prefix


@dataclass
class _ResultRequest:
    request: Request
    caller: CurrentCaller
    job: CurrentJob

    @cached_property
    def files(self) -> ResultFiles:
        return service.open_result(self.caller.context, self.job)

    @cached_property
    def dataset(self) -> Dataset | None:
        """The job's dataset; None if it was deleted."""
        return service.find_dataset(self.caller.context, self.job)

    def get_dataset(self) -> Dataset:
        """Return the job's dataset, or raise `dataset_deleted`."""
        if self.dataset is None:
            raise service.make_dataset_deleted_error()
        return self.dataset

    def open_source(self) -> SampleSource:
        return service.open_source(self.caller.context, self.dataset)

    def respond(
        self, build: Callable[[], Response | BaseModel], *, uses_dataset: bool = False
    ) -> Response:
        """Raise unless the job succeeded; otherwise return 304 or the result of `build`.

        With `uses_dataset`, the ETag also changes when the dataset is deleted.
        """

        def build_response() -> Response:
            content = build()
            if isinstance(content, BaseModel):
                return JsonResponse(content.model_dump_json())
            return content

        get_result_prefix(self.job)
        suffix = "-deleted" if uses_dataset and self.dataset is None else ""
        return respond_with_etag(self.request, f"{self.job.version}{suffix}", build_response)


ResultRequest = Annotated[_ResultRequest, Depends()]
