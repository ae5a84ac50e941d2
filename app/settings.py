"""The service's settings, read from LOOMSC_* environment variables."""

import base64
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.locations import Location
from app.redis_url import parse_redis_url
from loomsc_core.errors import InputError
from loomsc_core.readers.schema import Limits

GIB = 2**30
_MIN_SECRET_BYTES = 16
_KEY_ENTRY = re.compile(r"(?P<owner>[\w.@+-]{1,64}):(?P<secret>[!-9;-~]+)(?P<read_only>:read)?")


class ApiKey(BaseModel):
    """One entry of LOOMSC_API_KEYS."""

    owner: str
    secret: SecretStr
    read_only: bool


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _parse_key(entry: object) -> object:
    if not isinstance(entry, str):
        return entry
    if not (match := _KEY_ENTRY.fullmatch(entry)):
        raise ValueError("each entry must be OWNER:KEY or OWNER:KEY:read, without spaces")
    return match.groupdict() | {"read_only": bool(match["read_only"])}


def _normalize_origin(text: str) -> str:
    if not re.fullmatch(r"https?://[^/*\s]+/?", text):
        raise ValueError("each entry must be one origin, such as https://example.com")
    return text.rstrip("/").lower()


def _normalize_host(text: str) -> str:
    if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?", text, re.ASCII):
        raise ValueError("each entry must be HOST or HOST:PORT, without a scheme or a wildcard")
    return text.lower()


def _validate_webhook_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().removeprefix("whsec_")
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", text) and len(text.rstrip("=")) % 4 != 1
    if not is_base64 or len(base64.b64decode(f"{text}==")) < _MIN_SECRET_BYTES:
        raise ValueError(f"must be whsec_ and the Base64 of at least {_MIN_SECRET_BYTES} bytes")
    return secret


def _validate_import_prefix(prefix: str) -> str:
    Location.parse(prefix)
    return prefix


def _validate_broker_url(url: str) -> str:
    parse_redis_url(url)
    return url


class Settings(BaseSettings, Limits):
    """All settings. docs/operations.md lists them with their defaults."""

    # Errors omit the input, which may be a key or a password.
    model_config = SettingsConfigDict(
        env_prefix="LOOMSC_", env_ignore_empty=True, hide_input_in_errors=True
    )

    data_dir: Annotated[Path, AfterValidator(Path.resolve)] = Field(
        Path("loomsc-data"),
        description="The directory for scratch files, and for all data that has no URL setting.",
    )
    database_url: str | None = Field(
        None,
        repr=False,
        pattern=r"^(sqlite|postgres)",
        description="postgresql://USER:PASSWORD@HOST/NAME. Default: SQLite in the data directory.",
    )
    broker_url: (
        Annotated[str, Field(pattern=r"^(redis|sentinel)"), AfterValidator(_validate_broker_url)]
        | None
    ) = Field(
        None,
        repr=False,
        description="redis://HOST:PORT/N, rediss://HOST:PORT/N for TLS, or "
        "sentinel://HOST:PORT/N?master_name=NAME. Default: SQLite in the data directory.",
    )
    broker_password: str | None = Field(
        None, repr=False, description="The Redis password, unescaped, if the broker URL has none."
    )
    storage_url: str | None = Field(
        None,
        repr=False,
        description="file:///DIRECTORY, or s3://BUCKET/PREFIX with the usual AWS_* variables. "
        "Default: a subdirectory of the data directory.",
    )

    api_keys: Annotated[
        list[Annotated[ApiKey, BeforeValidator(_parse_key)]],
        NoDecode,
        BeforeValidator(_split_commas),
    ] = Field(
        [],
        description="Comma-separated OWNER:KEY or OWNER:KEY:read. "
        "Without keys, only this machine is served.",
    )
    cors_origins: Annotated[
        list[Annotated[str, AfterValidator(_normalize_origin)]],
        NoDecode,
        BeforeValidator(_split_commas),
    ] = Field([], description="Comma-separated origins whose web pages may call the API.")
    login_seconds: PositiveInt = Field(
        12 * 3600, description="How long a browser's read-only cookie lasts."
    )
    import_prefixes: Annotated[
        list[Annotated[str, AfterValidator(_validate_import_prefix)]],
        NoDecode,
        BeforeValidator(_split_commas),
    ] = Field(
        [], description="Comma-separated directories or s3://BUCKET/PREFIX to allow imports from."
    )

    webhook_hosts: Annotated[
        list[Annotated[str, AfterValidator(_normalize_host)]],
        NoDecode,
        BeforeValidator(_split_commas),
    ] = Field([], description="Comma-separated HOST or HOST:PORT that may receive webhooks.")
    webhook_secret: Annotated[SecretStr, AfterValidator(_validate_webhook_secret)] | None = Field(
        None, description="The key that signs webhooks: whsec_ and Base64."
    )
    webhook_timeout_seconds: PositiveFloat = Field(
        15, description="How long a webhook's receiver has to respond."
    )
    webhook_retry_seconds: PositiveFloat = Field(
        2, description="The delay before a webhook's first retry. Each later delay is tripled."
    )

    max_upload_bytes: PositiveInt = Field(16 * GIB, description="The maximum upload size.")
    max_json_bytes: PositiveInt = Field(32 * 2**20, description="The maximum JSON body size.")
    max_owner_bytes: PositiveInt = Field(500 * GIB, description="The storage quota per owner.")
    max_owner_queue: PositiveInt = Field(
        1000, description="The maximum number of unfinished tasks of each kind per owner."
    )
    min_free_bytes: NonNegativeInt = Field(
        128 * 2**20, description="Uploads that would leave less free disk are rejected."
    )
    upload_expiry_seconds: PositiveFloat = Field(
        24 * 3600, description="A resumable upload is deleted this long after its latest part."
    )
    cache_bytes: PositiveInt = Field(
        20 * GIB, description="The size limit of a data directory's cache of S3 files."
    )
    retention_days: PositiveFloat | None = Field(
        None, description="Delete datasets and jobs this long after they end. Default: never."
    )

    train_concurrency: PositiveInt | None = Field(
        None,
        description="Jobs of any size that a worker runs at once. Default: one per GPU, or 1.",
    )
    small_job_seconds: NonNegativeFloat = Field(
        20,
        description="Each training worker has an extra process for jobs with an estimated run time "
        "of at most this. 0 disables it.",
    )
    light_concurrency: PositiveInt = Field(
        2, description="Uploads and predictions that one worker handles at once."
    )
    read_wait_seconds: PositiveFloat = Field(
        10, description="How long an upload waits to be read before the response is 202."
    )
    lease_seconds: PositiveFloat = Field(
        30, description="A task is requeued if its lease is not renewed for this long."
    )
    reconcile_seconds: PositiveFloat = Field(
        3, description="The interval between checks for expired leases and lost messages."
    )
    max_attempts: PositiveInt = Field(
        3, description="A job fails when this many of its workers have been lost."
    )
    checkpoint_seconds: PositiveFloat = Field(
        60, description="How often training saves its state, to resume on another worker."
    )
    stall_seconds: PositiveFloat = Field(
        1800, description="A job with no progress for this long is stopped; so is reading a file."
    )
    max_job_seconds: PositiveFloat = Field(
        24 * 3600, description="A job that runs for this long on one worker is stopped."
    )
    worker_memory_seconds: PositiveFloat = Field(
        600, description="How long jobs may wait for the devices of a stopped worker."
    )
    sweep_seconds: PositiveFloat = Field(
        60, description="The interval between sweeps for files orphaned by killed processes."
    )
    orphan_seconds: PositiveFloat = Field(
        3600, description="How long a stored upload may lack its record before it is removed."
    )

    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)
    ] = Field("info", description="debug, info, warning or error. debug logs every request.")
    log_format: Literal["auto", "json", "text"] = Field(
        "auto", description="json, text, or auto: text on a terminal and JSON lines elsewhere."
    )

    @model_validator(mode="after")
    def _reject_duplicate_keys(self) -> Self:
        if len({key.secret for key in self.api_keys}) < len(self.api_keys):
            raise ValueError("LOOMSC_API_KEYS lists the same key twice")
        return self

    @model_validator(mode="after")
    def _require_webhook_secret(self) -> Self:
        if self.webhook_hosts and self.webhook_secret is None:
            raise ValueError("LOOMSC_WEBHOOK_HOSTS needs LOOMSC_WEBHOOK_SECRET")
        return self


def load_settings() -> Settings:
    """Read and validate the settings in the environment.

    Returns
    -------
    Settings
        The validated settings.

    Raises
    ------
    InputError
        With code `invalid_setting`. The message names the variable, but not its value.
    """
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        name = f"LOOMSC_{first['loc'][0]}".upper() if first["loc"] else "The settings"
        message = f"{name}: {first['msg'].removeprefix('Value error, ')}."
        raise InputError("invalid_setting", message) from None
