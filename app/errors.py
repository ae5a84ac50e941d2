"""The service's error codes, and the conversion of exceptions to client-safe errors."""

import errno
import re
from typing import Self

from obstore.exceptions import BaseError as StoreError
from pydantic import BaseModel
from sqlalchemy import exc

from loomsc_core.errors import InputError, LimitError, LoomError

STATUS_BY_CODE = {
    "bad_request": 400,
    "host_not_allowed": 400,
    "unauthorized": 401,
    "origin_not_allowed": 403,
    "read_only_key": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "already_ended": 409,
    "dataset_deleted": 409,
    "dataset_in_use": 409,
    "dataset_not_ready": 409,
    "job_in_use": 409,
    "no_result": 409,
    "not_finished": 409,
    "offset_mismatch": 409,
    "rerun_required": 409,
    "upload_in_use": 409,
    "upload_incomplete": 409,
    "unsupported_version": 412,
    "request_too_large": 413,
    "storage_quota": 413,
    "unsupported_media_type": 415,
    "column_mismatch": 422,
    "device_unavailable": 422,
    "idempotency_conflict": 422,
    "import_failed": 422,
    "import_not_allowed": 422,
    "invalid_request": 422,
    "not_an_image": 422,
    "too_large_for_workers": 422,
    "webhook_not_allowed": 422,
    "queue_full": 429,
    "internal_error": 500,
    "memory_exhausted": 500,
    "stalled": 500,
    "storage_misconfigured": 500,
    "timed_out": 500,
    "worker_lost": 500,
    "unavailable": 503,
    "disk_full": 507,
}
# The database or object store is unreachable; a retry may succeed. InternalError is PostgreSQL
# terminating an idle transaction, or being read-only after a failover.
OUTAGE_ERRORS = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.InternalError,
    exc.TimeoutError,
    StoreError,
)
# Matched in the message: obstore raises GenericError for any failed list or bulk delete request.
_STORAGE_MISCONFIGURATIONS = {
    "NoSuchBucket": "The bucket in the server's LOOMSC_STORAGE_URL does not exist.",
    "401 Unauthorized|403 Forbidden|ExpiredToken|InvalidToken": (
        "The file storage denied access. Check the server's AWS_* credentials and bucket policy."
    ),
    "AuthorizationHeaderMalformed|redirect without LOCATION": (
        "The bucket is not in the server's AWS_REGION."
    ),
    "HTTP error: builder error": (
        "The server's AWS_ENDPOINT_URL is invalid, or uses http:// without AWS_ALLOW_HTTP=true."
    ),
}


class ServiceError(LoomError):
    """A rejected request or failed task, with a code in STATUS_BY_CODE."""


def make_disk_full_error() -> ServiceError:
    """Return the `disk_full` error."""
    return ServiceError("disk_full", "The server's disk is full. Delete data, or add space.")


class Failure(BaseModel):
    """An error as it is stored and returned: without a traceback, path or address."""

    code: str
    message: str
    field: str | None = None
    status: int

    @classmethod
    def from_error(cls, error: BaseException) -> Self:
        """Convert any exception.

        Parameters
        ----------
        error : BaseException
            The exception to convert.

        Returns
        -------
        Self
            The error's code, message, field and status; `internal_error` for an unexpected type.
        """
        if isinstance(error, RecordedError):
            return cls.model_validate(error.args[0])
        cause = error if isinstance(error, LoomError) else _to_service_error(error)
        if isinstance(cause, InputError):
            status = 413 if isinstance(cause, LimitError) else 422
        else:
            status = STATUS_BY_CODE.get(cause.code, 500)
        return cls(code=cause.code, message=cause.message, field=cause.field, status=status)


class RecordedError(Exception):
    """Re-raises a stored Failure, whose dict is the only argument."""


def _to_service_error(error: BaseException) -> ServiceError:
    driver_error = getattr(error, "orig", None)
    if (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(driver_error, "sqlite_errorname", None) == "SQLITE_FULL"
        or getattr(driver_error, "sqlstate", None) == "53100"  # PostgreSQL's disk_full.
    ):
        return make_disk_full_error()
    if isinstance(error, StoreError):
        for pattern, message in _STORAGE_MISCONFIGURATIONS.items():
            if re.search(pattern, str(error)):
                return ServiceError("storage_misconfigured", message)
    if isinstance(error, OUTAGE_ERRORS):
        component = "file storage" if isinstance(error, StoreError) else "database"
        return ServiceError("unavailable", f"The {component} is unavailable. Retry shortly.")
    if isinstance(error, MemoryError):
        return ServiceError("memory_exhausted", "The server ran out of memory. Send less data.")
    return ServiceError("internal_error", "Internal error; the server log has the details.")
