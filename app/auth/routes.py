"""Routes of /v1/login."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.auth import keys
from app.auth.callers import LOGIN_PATH, CurrentCaller

router = APIRouter(prefix=LOGIN_PATH, tags=["access"])


class Login(BaseModel):
    """The caller's owner name and permissions."""

    owner: str
    read_only: bool
    keys_required: bool = Field(description="False on a server that runs without keys.")


@router.get("")
async def get_login(caller: CurrentCaller) -> Login:
    """Return the caller's owner name and permissions."""
    key = caller.key
    return Login(owner=caller.owner, read_only=bool(key and key.read_only), keys_required=bool(key))


@router.post("")
async def log_in(caller: CurrentCaller, request: Request, response: Response) -> Login:
    """Set a cookie that authorizes GET requests, for images, links and EventSource."""
    if caller.key:
        seconds = caller.context.settings.login_seconds
        response.set_cookie(
            keys.COOKIE_NAME,
            keys.make_cookie(caller.key, seconds=seconds),
            max_age=seconds,
            path="/v1",
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="strict",
        )
    return await get_login(caller)


@router.delete("", status_code=204)
async def log_out(response: Response) -> None:
    """Delete the login cookie."""
    response.delete_cookie(keys.COOKIE_NAME, path="/v1")
