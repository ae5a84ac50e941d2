"""Translation of LOOMSC_BROKER_URL into Celery's connection settings."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, urlsplit

_CERTIFICATE_MODES = ("required", "optional", "none")
_SENTINEL_PARAMETERS = ("master_name", "sentinel_username", "sentinel_password")


@dataclass(frozen=True)
class RedisConfig:
    """Values for Celery's broker URL, `broker_use_ssl` and `broker_transport_options`."""

    url: str = field(repr=False)
    tls_options: dict[str, Any] = field(repr=False)
    transport_options: dict[str, Any] = field(repr=False)


def parse_redis_url(url: str, *, password: str | None = None) -> RedisConfig:
    """Parse a redis://, rediss:// or sentinel:// URL, or several separated by semicolons.

    Parameters
    ----------
    url : str
        The query parameters of any node apply to all nodes.
    password : str, optional
        The unescaped password for nodes whose URL has none.

    Raises
    ------
    ValueError
        If the URL is invalid. The message contains no part of it that may be a secret.
    """
    try:
        nodes = [urlsplit(node.strip()) for node in url.split(";") if node.strip()]
        for node in nodes:
            _ = node.port  # Parsed on access.
    except ValueError:
        raise ValueError(
            "the host or port is invalid; percent-encode a password that contains / ? # ; [ or ]"
        ) from None
    query = dict(pair for node in nodes for pair in parse_qsl(node.query))
    tls_options = _parse_tls_options(query, is_required=nodes[0].scheme == "rediss")
    transport_options = {}
    if nodes[0].scheme == "sentinel":
        transport_options = _parse_sentinel_options(query, tls_options)
        nodes = _share_master_login(nodes)
    urls = (_format_node(node, password) for node in nodes)
    return RedisConfig(";".join(urls), tls_options, transport_options)


def _parse_tls_options(query: dict[str, str], *, is_required: bool) -> dict[str, Any]:
    options = {name: value for name, value in query.items() if name.startswith("ssl_")}
    if not options and not is_required:
        return {}
    # kombu disables verification for a rediss:// URL without TLS options.
    mode = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if mode not in _CERTIFICATE_MODES:
        raise ValueError(f"ssl_cert_reqs must be one of {', '.join(_CERTIFICATE_MODES)}")
    check_hostname = mode != "none" and options.get("ssl_check_hostname", "").lower() != "false"
    return options | {"ssl_cert_reqs": mode, "ssl_check_hostname": check_hostname}


def _parse_sentinel_options(query: dict[str, str], tls_options: dict[str, Any]) -> dict[str, Any]:
    if "master_name" not in query:
        raise ValueError("a sentinel:// URL requires ?master_name=NAME")
    if query.keys() - tls_options.keys() - set(_SENTINEL_PARAMETERS):
        raise ValueError(f"a sentinel:// URL accepts only {', '.join(_SENTINEL_PARAMETERS)}, ssl_*")
    return {
        "master_name": query["master_name"],
        "sentinel_kwargs": {
            "username": query.get("sentinel_username"),
            "password": query.get("sentinel_password"),
            "ssl": bool(tls_options),
            **tls_options,
        },
    }


def _share_master_login(nodes: list[SplitResult]) -> list[SplitResult]:
    """kombu reads the master's credentials and database number from the node that it tries."""
    login = next((node.netloc.rpartition("@")[0] + "@" for node in nodes if "@" in node.netloc), "")
    path = next((node.path for node in nodes if node.path.strip("/")), "")
    return [
        node._replace(netloc=login + node.netloc.rpartition("@")[2], path=path, query="")
        for node in nodes
    ]


def _format_node(node: SplitResult, password: str | None) -> str:
    netloc = node.netloc
    if password and not node.password:
        netloc = f"{node.username or ''}:{quote(password, safe='')}@{netloc.rpartition('@')[2]}"
    # An ssl_* parameter left in the URL would replace all of `broker_use_ssl`.
    query = "&".join(part for part in node.query.split("&") if not part.startswith("ssl_"))
    return f"{node.scheme}://{netloc}{node.path}?{query}".removesuffix("?")
