import pytest


@pytest.fixture
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOOMSC_URL", raising=False)


@pytest.fixture(params=["local", "remote"])
def target_arguments(request):
    return [] if request.param == "local" else ["--url", request.getfixturevalue("server").url]
