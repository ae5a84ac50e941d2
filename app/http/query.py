"""Rejecting unknown query parameters, which FastAPI ignores."""

from collections.abc import Callable

from fastapi import Request, params
from fastapi.dependencies.utils import get_flat_params

from loomsc_core.errors import InputError, suggestion

_EXEMPT_ENDPOINTS: set[object] = set()


def validates_own_query[Endpoint: Callable[..., object]](endpoint: Endpoint) -> Endpoint:
    """Exempt an endpoint whose query parameters `receive_body` validates as body fields."""
    _EXEMPT_ENDPOINTS.add(endpoint)
    return endpoint


async def reject_unknown_parameters(request: Request) -> None:
    """Raise if the query has a parameter that the matched route does not declare."""
    route = request.scope["route"]
    if not request.query_params or route.endpoint in _EXEMPT_ENDPOINTS:
        return
    declared = [
        field.alias
        for field in get_flat_params(route.dependant)
        # The fields of a query model, such as Selection, carry no `params.Query`.
        if not isinstance(field.field_info, params.Path | params.Header | params.Cookie)
    ]
    for name in request.query_params:
        if name not in declared:
            name = name[:60]
            accepted = f" This route takes {', '.join(declared) or 'no query parameters'}."
            message = f"Unknown query parameter {name!r}.{suggestion(name, declared) or accepted}"
            raise InputError("unknown_parameter", message, name)
