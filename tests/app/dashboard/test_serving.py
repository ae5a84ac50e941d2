import pytest

from benchmarks.harness.service import assert_problem


@pytest.mark.parametrize("path", ["/", "/dashboard/main.js", "/dashboard/index.html"])
def test_static_file_has_strict_csp_and_no_cache_headers(api, path):
    response = api.get(path)
    assert response.status_code == 200
    policy = response.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    assert response.headers["cache-control"] == "no-cache"


def test_missing_static_file_returns_404_problem(api):
    assert_problem(api.get("/dashboard/nothing.js"), 404, "not_found")
