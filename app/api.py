"""The FastAPI application and its server. This is the only module that imports routers."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.middleware import Middleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from app.auth import routes as auth
from app.context import Context
from app.dashboard import routes as dashboard
from app.datasets import routes as datasets
from app.health import routes as health
from app.health.metrics import Metrics
from app.http import middleware, openapi
from app.http.problems import handle_routing_error, handle_validation_error
from app.http.query import reject_unknown_parameters
from app.http.uploads import PreflightPassed, handle_preflight
from app.jobs import routes as jobs
from app.maintenance import start_maintenance
from app.predictions import routes as predictions
from app.results import routes as results
from app.tasks.forecasts import refresh_forecasts
from app.uploads import routes as uploads
from app.webhooks.dispatcher import dispatch_webhooks

# For transfers in progress. Below the 8 s after which the supervisor kills a process.
_SHUTDOWN_TIMEOUT_SECONDS = 5


def create_app(context: Context) -> FastAPI:
    """Build the application with all routers and middleware.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.

    Returns
    -------
    FastAPI
        An application that runs the maintenance loop and sends webhooks during its lifespan.
    """

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stop_event = start_maintenance(context, partial(refresh_forecasts, context))
        dispatcher = asyncio.create_task(dispatch_webhooks(context))
        yield
        stop_event.set()
        dispatcher.cancel()
        await asyncio.wait([dispatcher])

    metrics = Metrics(context)
    stack = [Middleware(middleware.ObservabilityMiddleware, histogram=metrics.request_seconds)]
    if origins := context.settings.cors_origins:
        stack.append(Middleware(middleware.ProblemCorsMiddleware, origins=origins))
    app: FastAPI = FastAPIOffline(
        title="LoomSC",
        summary="Upload a file, get clusters.",
        version=version("loomsc"),
        redoc_url=None,
        lifespan=lifespan,
        middleware=[*stack, Middleware(middleware.AuthorizationMiddleware, context=context)],
        exception_handlers={
            HTTPException: handle_routing_error,
            RequestValidationError: handle_validation_error,
            PreflightPassed: handle_preflight,
        },
        responses=openapi.PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.metrics = metrics
    app.state.is_shutting_down = False
    dependencies = [Depends(reject_unknown_parameters)]
    for resource in (jobs, results, predictions, datasets, uploads, auth, health):
        app.include_router(resource.router, dependencies=dependencies)
    dashboard.register_routes(app)
    generate_openapi = app.openapi
    app.openapi = lambda: openapi.complete_document(generate_openapi())  # type: ignore[method-assign]
    return app


def run_server(context: Context, *, host: str, port: int) -> None:
    """Serve the API with uvicorn until SIGINT or SIGTERM.

    Parameters
    ----------
    context : Context
        The process's settings, database, storage and broker.
    host : str
        The address to listen on.
    port : int
        The TCP port to listen on.
    """
    app = create_app(context)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Ends all polling. The lifespan's shutdown runs only after requests are cancelled.
            app.state.is_shutting_down = True
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again after its shutdown.
        Server(config).run()
