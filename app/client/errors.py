"""The client's exceptions. Each is a `LoomError`, with a `code`, a `message` and a `field`."""

from typing import Self

import httpx

from loomsc_core.errors import LoomError


class ApiError(LoomError):
    """An error response, with its HTTP `status` and the `request_id` in the server's log."""

    status: int
    request_id: str | None

    @classmethod
    def from_response(cls, response: httpx.Response) -> Self:
        """Build the error from problem details, or from the status of any other response."""
        if response.headers.get("content-type") == "application/problem+json":
            problem = response.json()
            error = cls(problem["code"], problem["detail"], problem.get("field"))
        else:
            status = f"{response.status_code} {response.reason_phrase}"
            address = response.url.copy_with(query=None, userinfo=b"")
            error = cls("unexpected_response", f"Unexpected response {status} from {address}.")
        error.status, error.request_id = response.status_code, response.headers.get("x-request-id")
        return error


class WorkFailed(LoomError):
    """A job, dataset or prediction was accepted, and then failed or was cancelled."""


class ConnectionFailed(LoomError):
    """The server did not respond. Tasks that it has accepted keep running."""
