"""The dashboard on PostgreSQL, Redis and S3, with two APIs behind a TLS proxy."""

import base64
import secrets
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from benchmarks.harness.backends import create_certificates
from benchmarks.harness.processes import (
    Program,
    find_free_port,
    is_listening,
    require_program,
)
from benchmarks.harness.setups import start_deployed
from tests.app.dashboard.pages import (
    CUSTOMERS,
    choose_file,
    click_button,
    download_file,
    encode_padded_json,
    get_card,
    get_cluster_cards,
    get_column,
    submit_dialog,
    submit_key,
)
from tests.e2e.customers import make_customers

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  {temp_paths}
  upstream api {{ {servers} }}
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate server.pem;
    ssl_certificate_key server.key;
    client_max_body_size 0;
    location / {{
      proxy_pass http://api;
      proxy_http_version 1.1;
      proxy_buffering off;
      proxy_request_buffering off;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto https;
    }}
  }}
}}
"""


class TlsProxy(Program):
    """nginx, which sends requests to `apis` round-robin."""

    def __init__(self, directory, apis):
        self.port = find_free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        command = [require_program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        super().__init__(command, directory=directory)
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        config = NGINX_CONFIG.format(
            port=self.port,
            servers=" ".join(f"server 127.0.0.1:{api.port};" for api in apis),
            temp_paths=" ".join(f"{module}_temp_path temp;" for module in modules),
        )
        (create_certificates(directory) / "nginx.conf").write_text(config)

    def is_ready(self):
        return is_listening(self.port)


@pytest.fixture(scope="module")
def webhook_host():
    """A receiver that fails the first request."""
    statuses = [503]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(statuses.pop() if statuses else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{receiver.server_port}"
        receiver.shutdown()


@pytest.fixture(scope="module")
def import_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("imports")


@pytest.fixture(scope="module")
def server(tmp_path_factory, webhook_host, import_directory):
    require_program("nginx")
    directory = tmp_path_factory.mktemp("deployed")
    settings = {
        "api_keys": "default:writer",
        "import_prefixes": import_directory,
        "webhook_hosts": webhook_host,
        "webhook_secret": f"whsec_{base64.b64encode(secrets.token_bytes(24)).decode()}",
        "webhook_retry_seconds": 0.2,
        "light_concurrency": 1,
        "small_job_seconds": 0,
    }
    with (
        start_deployed(directory, **settings) as setup,
        TlsProxy(directory / "proxy", setup.apis) as proxy,
    ):
        yield proxy


def test_weekly_flow_behind_tls_proxy_keeps_cluster_names(page, webhook_host, import_directory):
    path = import_directory / "week1.csv"
    path.write_bytes(CUSTOMERS)
    page.goto("/")
    submit_key(page, "writer")
    click_button(page, "Import from storage")
    submit_dialog(page, "Location", path.as_uri(), "Import")
    expect(page.get_by_label("Type of plan")).to_have_value("categorical")
    page.get_by_label("Number of clusters").fill("3")
    page.get_by_text("More parameters").click()
    page.get_by_label("Notify this URL").fill(f"http://{webhook_host}/jobs")
    click_button(page, "Find clusters")
    expect(get_column(get_card(page, "Webhook"), 2)).to_have_text(["503", "204"])
    click_button(get_cluster_cards(page).last, "Rename")
    submit_dialog(page, "Name", "Firms", "Save")
    expect(get_cluster_cards(page).last).to_contain_text("Firms")

    records = make_customers({"students": 30, "families": 50, "firms": 70}, seed=1)
    with page.expect_request("**/v1/uploads"):
        choose_file(page, "Run on new data", "week2.json", encode_padded_json(records))
    click_button(page, "Find clusters")
    expect(get_card(page, "Changes")).to_contain_text("0 new, 0 gone")
    expect(get_cluster_cards(page).last).to_contain_text("Firms70 samples")
    assert download_file(page, "Download table")[1].count(b"Firms") == 70
    get_cluster_cards(page).last.locator(".chip").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("planbusiness")
