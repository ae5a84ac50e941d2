"""Identifying the sender of a request, and checking their permissions."""

import ipaddress
from dataclasses import dataclass
from typing import Annotated, cast

from fastapi import Depends, Request

from app.auth import keys
from app.context import Context
from app.db.models import Task
from app.errors import ServiceError
from app.settings import ApiKey, Settings
from app.tasks.lifecycle import delete_task
from app.tasks.queries import get_task

DEFAULT_OWNER = "default"
LOGIN_PATH = "/v1/login"
_SAFE_METHODS = ("GET", "HEAD")


@dataclass(frozen=True)
class Caller:
    """The authenticated sender of a request, with access to that owner's tasks only."""

    context: Context
    key: ApiKey | None

    @property
    def owner(self) -> str:
        """The key's owner, or DEFAULT_OWNER on a server without keys."""
        return self.key.owner if self.key else DEFAULT_OWNER

    def get_task[T: Task](self, kind: type[T], task_id: str) -> T:
        """Load one of the owner's tasks, or raise `not_found`."""
        return get_task(self.context, kind, owner=self.owner, task_id=task_id)

    def delete_task(self, kind: type[Task], task_id: str) -> None:
        """Delete one of the owner's tasks and its files, or raise `not_found`."""
        delete_task(self.context, kind, owner=self.owner, task_id=task_id)


async def _get_caller(request: Request) -> Caller:
    return cast("Caller", request.scope["caller"])


CurrentCaller = Annotated[Caller, Depends(_get_caller)]


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def authorize_request(request: Request, settings: Settings) -> ApiKey | None:
    """Authenticate a request and check that its key permits its method.

    Parameters
    ----------
    request : Request
        The current request.
    settings : Settings
        The service's settings.

    Returns
    -------
    ApiKey | None
        The request's key; None on a server without keys, or outside /v1.

    Raises
    ------
    ServiceError
        With code `unauthorized`, `read_only_key`, `host_not_allowed` or `origin_not_allowed`.
    """
    if not settings.api_keys:
        _validate_host_and_origin(request, settings)
        return None
    path = request.scope["path"]
    if path != "/v1" and not path.startswith("/v1/"):
        return None
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    is_safe_method = request.method in _SAFE_METHODS
    key = None
    if scheme.lower() == "bearer":
        key = keys.find_by_secret(settings.api_keys, secret.strip())
    elif is_safe_method or (request.method, path) == ("DELETE", LOGIN_PATH):
        # Browsers attach cookies automatically, so a cookie never authorizes a write (CSRF).
        key = keys.find_by_cookie(settings.api_keys, request.cookies.get(keys.COOKIE_NAME, ""))
    if key is None:
        raise ServiceError("unauthorized", "Send a valid key as 'Authorization: Bearer KEY'.")
    if key.read_only and not is_safe_method and path != LOGIN_PATH:
        raise ServiceError("read_only_key", "This key may only read.")
    return key


def _validate_host_and_origin(request: Request, settings: Settings) -> None:
    """Reject DNS rebinding and cross-origin requests, which any web page can send to loopback."""
    host = request.headers.get("host", "")
    name, colon, port = host.rpartition(":")
    if not is_loopback(name if colon and port.isdigit() else host):
        message = "Without LOOMSC_API_KEYS, the Host header must be a loopback address."
        raise ServiceError("host_not_allowed", message, "Host")
    origin = request.headers.get("origin")
    if origin not in (None, f"http://{host}", f"https://{host}", *settings.cors_origins):
        raise make_origin_error()


def make_origin_error() -> ServiceError:
    """Return the `origin_not_allowed` error."""
    message = "This web page's origin is not in LOOMSC_CORS_ORIGINS."
    return ServiceError("origin_not_allowed", message, "Origin")
