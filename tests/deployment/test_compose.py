"""docker-compose.yml without a container engine: its configuration, and its commands."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from app import EXAMPLE
from benchmarks.harness.backends import Postgres, find_postgres_program
from benchmarks.harness.processes import Program, find_free_port, require_program, wait_until
from benchmarks.harness.service import ROOT, ApiClient, assert_problem, build_environment

SECRETS = {
    "LOOMSC_API_KEYS": "lab:k$ey",
    "POSTGRES_PASSWORD": "pg$a3a7f",
    "REDIS_PASSWORD": "rd$c9/#@;%41e",
}


def run_compose_config(directory, values, quote="'"):
    """Run `docker compose config` with .env.example plus `values`."""
    shutil.copy(ROOT / "docker-compose.yml", directory)
    assignments = "".join(f"{name}={quote}{value}{quote}\n" for name, value in values.items())
    (directory / ".env").write_text((ROOT / ".env.example").read_text() + assignments)
    command = [require_program("docker-compose"), "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(command, cwd=directory, env={}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    completed = run_compose_config(
        tmp_path_factory.mktemp("compose"), SECRETS | {"LOOMSC_MAX_UPLOAD_BYTES": 10**6}
    )
    assert (completed.returncode, completed.stderr) == (0, "")
    return parse_services(completed)


def parse_services(completed):
    """`config` prints each literal $ as $$."""
    return json.loads(completed.stdout.replace("$$", "$"))["services"]


def run_env_check(services):
    service = services["env-check"]
    env = service["environment"] | {"PATH": os.defpath}
    return subprocess.run(service["command"], env=env, capture_output=True, text=True)


def test_single_quoted_secrets_reach_the_containers_unchanged(services):
    names = ("LOOMSC_API_KEYS", "PGPASSWORD", "LOOMSC_BROKER_PASSWORD")
    assert [services["api"]["environment"][name] for name in names] == list(SECRETS.values())
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == SECRETS["POSTGRES_PASSWORD"]
    assert services["redis"]["command"][-1] == SECRETS["REDIS_PASSWORD"]
    assert run_env_check(services).returncode == 0


@pytest.mark.parametrize("quote", ["", '"'])
def test_secrets_that_compose_would_truncate_block_startup(tmp_path, quote):
    values = SECRETS | {"ESCAPED": "a$$b", "REFERENCE": "${POSTGRES_PASSWORD}", "DIGIT": "a$1"}
    services = parse_services(run_compose_config(tmp_path, values, quote))
    completed = run_env_check(services)
    assert completed.returncode == 1
    assert {line.split()[0] for line in completed.stderr.splitlines()} == set(SECRETS)
    for name in ("postgres", "redis"):
        dependency = services[name]["depends_on"]["env-check"]
        assert dependency["condition"] == "service_completed_successfully"


@pytest.mark.parametrize("name", ["light-worker", "cpu-worker", "gpu-worker"])
def test_model_cache_is_a_volume_owned_by_the_image_user(services, name):
    cache_directory = services[name]["environment"]["HF_HOME"]
    assert cache_directory in [volume["target"] for volume in services[name]["volumes"]]
    dockerfile = (ROOT / "docker" / "Dockerfile").read_text().replace("\\\n", "")
    assert cache_directory in re.search(r"install -d -o loomsc .*", dockerfile)[0].split()


@pytest.mark.parametrize("secret", SECRETS)
def test_missing_secret_fails_config(tmp_path, secret):
    completed = run_compose_config(
        tmp_path, {name: value for name, value in SECRETS.items() if name != secret}
    )
    assert completed.returncode != 0
    assert secret in completed.stderr


def test_only_api_is_published_and_no_service_runs_as_root(services):
    published = {
        name: [(port["host_ip"], port["target"]) for port in service["ports"]]
        for name, service in services.items()
        if "ports" in service
    }
    assert published == {"api": [("127.0.0.1", 8000)]}
    assert {service["user"] for service in services.values()} == {"loomsc", "postgres", "redis"}


def test_only_gpu_profile_requests_gpus(services):
    gpu_services = {
        name: s for name, s in services.items() if "nvidia" in json.dumps(s.get("deploy"))
    }
    assert {name: s["profiles"] for name, s in gpu_services.items()} == {"gpu-worker": ["gpu"]}


class Container(Program):
    """Runs a service as a local process, with container addresses and paths replaced."""

    def __init__(self, service, directory, replacements):
        replacements = replacements | {"/var/lib/loomsc/data": directory / "data"}
        pattern = re.compile("|".join(map(re.escape, replacements)))
        local_service = json.loads(
            pattern.sub(lambda m: str(replacements[m[0]]), json.dumps(service))
        )
        programs = [Path(sys.executable).parent, Path(find_postgres_program("pg_isready")).parent]
        path = os.pathsep.join([*map(str, programs), os.environ["PATH"]])
        env = build_environment() | local_service["environment"] | {"PATH": path}
        super().__init__(local_service["command"] or [], directory=directory, env=env)
        kind, *check = local_service["healthcheck"]["test"]
        self._check = check if kind == "CMD" else ["sh", "-c", *check]

    def is_ready(self):
        return subprocess.run(self._check, env=self.env, capture_output=True).returncode == 0


def test_compose_commands_and_environment_run_a_job(services, tmp_path):
    require_program("redis-server")
    credentials = services["postgres"]["environment"]
    with ExitStack() as stack:
        postgres = stack.enter_context(
            Postgres(credentials["POSTGRES_USER"], credentials["POSTGRES_PASSWORD"])
        )
        port = find_free_port()
        replacements = {
            **{"@postgres:": "@127.0.0.1:", "//redis:": "//127.0.0.1:"},
            **{
                "0.0.0.0": "127.0.0.1",
                "5432": postgres.port,
                "6379": find_free_port(),
                "8000": port,
            },
            "/var/lib/loomsc/files": tmp_path / "files",
        }
        containers = {
            name: Container(service, tmp_path / name, replacements)
            for name, service in services.items()
            if name != "env-check"
        }
        assert containers.pop("postgres").is_ready()
        redis = stack.enter_context(containers.pop("redis"))
        assert not any(container.is_ready() for container in containers.values())
        for container in containers.values():  # Concurrently, on a database without tables.
            stack.callback(container.start().stop)
        for container in containers.values():
            container.wait_until_ready()

        url = f"http://127.0.0.1:{port}"
        with ApiClient(url) as anonymous, ApiClient(url, "k$ey") as api:
            assert_problem(anonymous.get("/v1/jobs"), 401)
            job = api.cluster(EXAMPLE, n_clusters=3)
            assert job["summary"]["scores"]["acc"] == 1
            assert api.send_file(job["links"]["predict"], EXAMPLE).status_code == 200
            assert_problem(api.post("/v1/datasets", content=bytes(10**6 + 1)), 413)  # Set in .env.
            wait_until(lambda: api.fetch_metrics()["loomsc_workers", "train"] == 2)

        assert list((tmp_path / "files" / job["id"]).glob("*/labels.npy"))
        assert list(redis.directory.glob("appendonly*"))
        logs = "".join(container.read_log() for container in containers.values())
        assert SECRETS["POSTGRES_PASSWORD"] not in logs
        assert SECRETS["REDIS_PASSWORD"] not in logs
        containers["cpu-worker"].process.terminate()
        assert containers["cpu-worker"].process.wait(15) == 0
