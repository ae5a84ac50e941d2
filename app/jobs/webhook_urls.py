"""The allowlist of webhook receivers, checked at submission and again at each delivery."""

import httpx

from app.errors import ServiceError
from app.settings import Settings

_DEFAULT_PORTS = {"http": 80, "https": 443}


def validate_webhook_url(settings: Settings, text: str) -> httpx.URL:
    """Parse a webhook URL with the parser that sends to it, and check its host.

    Parameters
    ----------
    settings : Settings
        An entry of `webhook_hosts` without a port allows every port.
    text : str
        The job's `webhook_url`.

    Returns
    -------
    httpx.URL
        The URL to send to.

    Raises
    ------
    ServiceError
        With code `invalid_request` or `webhook_not_allowed`.
    """
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    port = _DEFAULT_PORTS.get(url.scheme, 0) if url.port is None else url.port
    if url.scheme not in _DEFAULT_PORTS or not url.raw_host or url.userinfo or not 0 < port < 2**16:
        message = "webhook_url must be an http or https URL without a user name or password."
        raise ServiceError("invalid_request", message, "webhook_url")
    host = url.raw_host.decode().lower()
    host = f"[{host}]" if ":" in host else host
    if not {host, f"{host}:{port}"}.intersection(settings.webhook_hosts):
        message = f"{host:.100}:{port} is not in the server's LOOMSC_WEBHOOK_HOSTS."
        raise ServiceError("webhook_not_allowed", message, "webhook_url")
    return url
