"""The JSON and text log formats, in a subprocess because logging is configured globally."""

import json
import subprocess
import sys
from datetime import datetime

from benchmarks.harness.service import build_environment

SCRIPT = """
import logging, structlog
from app.logs import configure_logging
from app.settings import load_settings

def fail(password):
    raise ValueError("failure")

configure_logging(load_settings())
logger = structlog.get_logger("app.example")
with structlog.contextvars.bound_contextvars(request_id="r1"):
    logger.debug("Hidden")
    logger.info("Queued %s", "now", path="/a\\\\x1b[2J")
    logging.getLogger("celery").warning("Library %s", "line", extra={"data": 1})
try:
    fail("s3" + "cret")
except ValueError:
    logger.exception("Failed")
"""


def capture_log(log_format):
    environment = build_environment(log_format=log_format)
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.check_output(command, env=environment, stderr=subprocess.STDOUT, text=True)


def test_json_lines_have_standard_keys_then_context_and_event_fields():
    service, library, failure = map(json.loads, capture_log("json").splitlines())
    standard_keys = ["time", "level", "logger", "pid", "message"]
    assert list(service) == [*standard_keys, "request_id", "path"]
    assert list(library) == [*standard_keys, "request_id"]
    assert list(failure) == [*standard_keys, "traceback"]
    assert [(e["level"], e["logger"], e["message"]) for e in (service, library, failure)] == [
        ("info", "app.example", "Queued now"),
        ("warning", "celery", "Library line"),
        ("error", "app.example", "Failed"),
    ]
    assert datetime.fromisoformat(service["time"]).utcoffset().total_seconds() == 0
    assert failure["traceback"].endswith("ValueError: failure")


def test_text_lines_escape_values_and_omit_local_variables():
    log = capture_log("text")
    assert "request_id='r1'" in log
    assert "ValueError: failure" in log
    assert "\x1b" not in log
    assert "s3cret" not in log
