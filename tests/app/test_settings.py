import re

import pytest
from pydantic import ValidationError

from app.settings import Settings
from benchmarks.harness.service import ROOT


def test_every_setting_has_description():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []


def test_documented_settings_and_defaults_match_source():

    sources = [*ROOT.glob("loomsc_core/**/*.py"), *ROOT.glob("worker/**/*.py")]
    names = {name for p in sources for name in re.findall(r'"(LOOMSC_\w+)"', p.read_text())}
    names |= {f"LOOMSC_{name.upper()}" for name in Settings.model_fields}
    documentation = "".join(
        (ROOT / "docs" / page).read_text() for page in ("operations.md", "files.md")
    )
    defaults = dict(re.findall(r"^\| `(LOOMSC_\w+)` \| (.*?) \|", documentation, re.MULTILINE))
    assert set(defaults) == names
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, int):
            number, _, unit = defaults[f"LOOMSC_{name.upper()}"].replace(",", "").partition(" ")
            assert int(number) * {"": 1, "MiB": 2**20, "GiB": 2**30}[unit] == field.default, name


def test_default_settings_requeue_lost_job_within_60_seconds():
    settings = Settings()
    # One iteration finds the expired lease, and the next republishes a lost message.
    assert settings.lease_seconds + 2 * settings.reconcile_seconds < 60


def test_settings_are_parsed_from_environment(monkeypatch):
    monkeypatch.setenv("LOOMSC_API_KEYS", "lab:first-secret, lab:second-secret:read,")
    monkeypatch.setenv("LOOMSC_MAX_SAMPLES", "7")
    monkeypatch.setenv("LOOMSC_BROKER_URL", "")
    monkeypatch.setenv("LOOMSC_TEST_NO_SKIPS", "1")
    settings = Settings()
    assert [(key.owner, key.read_only) for key in settings.api_keys] == [
        ("lab", False),
        ("lab", True),
    ]
    assert (settings.max_samples, settings.broker_url) == (7, None)
    assert "first-secret" not in repr(settings)


@pytest.mark.parametrize("entry", ["s3cret", "lab:", "lab:s3cret:write", "a:s3cret,b:s3cret"])
def test_invalid_api_keys_error_omits_secret(entry):
    with pytest.raises(ValidationError) as raised:
        Settings(api_keys=entry)
    assert "s3cret" not in str(raised.value)


def test_wildcard_cors_origin_is_rejected():
    with pytest.raises(ValidationError, match="one origin"):
        Settings(cors_origins="*")
