"""Routes for the dashboard's static files."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from app import EXAMPLE
from app.auth.callers import CurrentCaller

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # Prevents mixing cached modules of two releases.
}


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def register_routes(app: FastAPI) -> None:
    """Add the dashboard's page, example file and assets to `app`."""

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def dashboard() -> Response:
        """Return the dashboard's page."""
        return FileResponse(_STATIC_DIRECTORY / "index.html", headers=_HEADERS)

    @app.get("/dashboard/example.csv", include_in_schema=False)
    async def example() -> Response:
        """Return the example dataset."""
        return FileResponse(EXAMPLE)

    @app.get("/dashboard/features.json", include_in_schema=False)
    async def get_features(caller: CurrentCaller) -> dict[str, bool]:
        """Return which optional controls to show. This needs no key, so it omits the allowlists."""
        settings = caller.context.settings
        return {"imports": bool(settings.import_prefixes), "webhooks": bool(settings.webhook_hosts)}

    app.mount("/dashboard", _Assets(directory=_STATIC_DIRECTORY), name="dashboard_assets")
