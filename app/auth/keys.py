"""API keys, and the signed cookie that gives a browser read-only access."""

import hashlib
import hmac
import time
from collections.abc import Callable, Sequence
from functools import partial

from app.settings import ApiKey

COOKIE_NAME = "loomsc_login"


def find_by_secret(keys: Sequence[ApiKey], secret: str) -> ApiKey | None:
    """Return the key whose secret is `secret`, or None."""
    return _find_key(keys, secret, lambda key: key.secret.get_secret_value())


def make_cookie(key: ApiKey, *, seconds: int) -> str:
    """Create a login cookie.

    It is signed with the key's secret, so every API process can verify it, and removing the key
    revokes it.

    Parameters
    ----------
    key : ApiKey
        The key that logs in.
    seconds : int
        The cookie's lifetime.

    Returns
    -------
    str
        `EXPIRY.SIGNATURE`.
    """
    return _sign_expiry(key, str(int(time.time()) + seconds))


def find_by_cookie(keys: Sequence[ApiKey], cookie: str) -> ApiKey | None:
    """Return the key that signed `cookie`, or None if it is invalid or expired."""
    expiry = cookie.partition(".")[0]
    key = _find_key(keys, cookie, lambda key: _sign_expiry(key, expiry))
    return key if key is not None and int(expiry) > time.time() else None


def _sign_expiry(key: ApiKey, expiry: str) -> str:
    signature = hmac.new(key.secret.get_secret_value().encode(), expiry.encode(), "sha256")
    return f"{expiry}.{signature.hexdigest()}"


def _find_key(keys: Sequence[ApiKey], value: str, derive: Callable[[ApiKey], str]) -> ApiKey | None:
    """Compare digests of all keys, so that timing reveals neither key length nor index."""
    is_match = partial(hmac.compare_digest, hashlib.sha256(value.encode()).digest())
    matches = [key for key in keys if is_match(hashlib.sha256(derive(key).encode()).digest())]
    return matches[0] if matches else None
