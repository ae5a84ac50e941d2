"""TLS, Sentinel and passwords, against real Redis servers."""

from contextlib import closing

import pytest
import redis
from kombu.exceptions import OperationalError
from pydantic import ValidationError

from app.queue.broker import Broker, get_queue_name
from app.settings import Settings
from benchmarks.harness.backends import Redis, Sentinel, create_certificates
from benchmarks.harness.processes import find_free_port, wait_until


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return create_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory, certificates):
    with Redis(tmp_path_factory.mktemp("redis"), certificates=certificates) as server:
        yield server


def open_broker(url, **settings):
    return closing(Broker(Settings(broker_url=url, **settings)))


def count_messages(server, **options):
    with redis.Redis("127.0.0.1", server.port, **options) as client:
        return client.llen(get_queue_name("train"))


@pytest.mark.parametrize(
    ("host", "query", "expected_message"),
    [
        ("127.0.0.1", "", "certificate verify failed"),
        ("127.0.0.1", "?ssl_check_hostname=false", "certificate verify failed"),
        ("localhost", "?ssl_ca_certs={ca_file}", "Hostname mismatch"),
    ],
)
def test_tls_with_invalid_certificate_is_rejected(
    tls_server, certificates, host, query, expected_message
):
    url = f"rediss://{host}:{tls_server.port}/0" + query.format(ca_file=certificates / "ca.pem")
    with open_broker(url) as broker, pytest.raises(OperationalError, match=expected_message):
        broker.check()


@pytest.mark.parametrize("query", ["ssl_ca_certs={ca_file}", "ssl_cert_reqs=CERT_NONE"])
def test_tls_with_ca_file_or_opt_out_delivers_message(tls_server, certificates, query):
    ca_file = certificates / "ca.pem"
    initial_count = count_messages(tls_server, ssl=True, ssl_ca_certs=ca_file)
    with open_broker(f"{tls_server.url}?{query.format(ca_file=ca_file)}") as broker:
        broker.wake("train", "task")
    assert count_messages(tls_server, ssl=True, ssl_ca_certs=ca_file) == initial_count + 1


def test_sentinel_with_passwords_and_unreachable_node_delivers_message(tmp_path):
    password = "p$w/#@;%41"
    with (
        Redis(tmp_path / "redis", ["--requirepass", password]) as master,
        Sentinel(tmp_path / "sentinel", master, "requirepass second") as sentinel,
    ):
        url = (
            f"sentinel://127.0.0.1:{find_free_port()};sentinel://127.0.0.1:{sentinel.port}/3"
            "?master_name=queue&sentinel_password=second"
        )
        with open_broker(url, broker_password=password) as broker:
            broker.check()
            broker.wake("train", "task")
        assert count_messages(master, db=3, password=password) == 1


def test_sentinel_failover_redirects_messages(tmp_path):
    with (
        Redis(tmp_path / "old") as old_master,
        Redis(tmp_path / "new") as new_master,
        Sentinel(tmp_path / "sentinel", old_master) as sentinel,
        redis.Redis("127.0.0.1", sentinel.port) as sentinel_client,
        open_broker(sentinel.url) as broker,
    ):
        broker.wake("train", "task")
        assert count_messages(old_master) == 1
        old_master.kill()
        sentinel_client.sentinel_remove("queue")
        sentinel_client.sentinel_monitor("queue", "127.0.0.1", new_master.port, 1)
        assert wait_until(lambda: broker.wake("train", "task") or count_messages(new_master), 20)


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("sentinel://:s3cret@127.0.0.1/0", "master_name"),
        ("sentinel://127.0.0.1/0?master_name=queue&password=s3cret", "accepts only"),
        ("rediss://:s3cret@127.0.0.1/0?ssl_cert_reqs=requierd", "ssl_cert_reqs"),
        ("redis://:s3cret/1@127.0.0.1/0", "percent-encode"),
    ],
)
def test_invalid_broker_url_error_omits_password(url, expected_message):
    with pytest.raises(ValidationError, match=expected_message) as raised:
        Settings(broker_url=url)
    assert "s3cret" not in str(raised.value)
