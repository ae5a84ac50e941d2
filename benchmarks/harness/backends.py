"""The backing servers of a deployment. Each has a `url` for the matching setting."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from obstore.store import from_url

from app.errors import OUTAGE_ERRORS
from benchmarks.harness.processes import Program, find_free_port, is_listening, require_program


class Redis(Program):
    """Redis without persistence, so a restart loses every message."""

    def __init__(
        self, directory: Path, options: Sequence[object] = (), *, certificates: Path | None = None
    ) -> None:
        """`certificates` is a directory from `create_certificates`, to serve TLS only."""
        self.port = find_free_port()
        self.url = f"{'rediss' if certificates else 'redis'}://127.0.0.1:{self.port}/0"
        listener = ["--port", self.port]
        if certificates:
            listener = [
                *("--port", 0, "--tls-port", self.port),
                *("--tls-auth-clients", "no", "--tls-replication", "yes"),
                *("--tls-cert-file", certificates / "server.pem"),
                *("--tls-key-file", certificates / "server.key"),
                *("--tls-ca-cert-file", certificates / "ca.pem"),
            ]
        command = [require_program("redis-server"), *options, "--bind", "127.0.0.1", *listener]
        super().__init__([*command, "--save", ""], directory=directory)

    def is_ready(self) -> bool:
        return is_listening(self.port)


class Sentinel(Redis):
    """Monitors `master` under the name "queue". `directives` are lines of sentinel.conf."""

    def __init__(
        self, directory: Path, master: Redis, *directives: str, certificates: Path | None = None
    ) -> None:
        config_file = directory / "sentinel.conf"
        super().__init__(directory, [config_file, "--sentinel"], certificates=certificates)
        self.url = f"sentinel://127.0.0.1:{self.port}/0?master_name=queue"
        monitor = f"sentinel monitor queue 127.0.0.1 {master.port} 1"
        config_file.write_text("\n".join([monitor, *directives, ""]))


def create_certificates(directory: Path) -> Path:
    """Write ca.pem, and server.pem and server.key, which are valid for 127.0.0.1 only."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    for arguments in (
        "-subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        command = [require_program("openssl"), *request.split(), *arguments.split()]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory


def find_postgres_program(name: str) -> str:
    """Return the path of a PostgreSQL executable, which Debian installs outside PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(installed[-1]) if installed else require_program(name)


class Postgres(Program):
    """PostgreSQL with a user and a database named `name`, as in the official image."""

    stop_signal = signal.SIGINT  # SIGTERM waits for every client to leave.

    def __init__(
        self, name: str = "loomsc", password: str = "", options: Sequence[str] = ()
    ) -> None:
        self.port, self._name = find_free_port(), name
        self._password = password or secrets.token_hex(8)
        self.url = f"postgresql://{name}:{self._password}@127.0.0.1:{self.port}/{name}"
        # PostgreSQL refuses to run as root, and pytest's directories are private to their owner.
        self._as_user = []
        if os.geteuid() == 0:
            self._as_user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        server = [find_postgres_program("postgres"), *options, "-D", "data", "-k", ""]
        command = [*self._as_user, *server, "-h", "127.0.0.1", "-p", self.port]
        super().__init__(command, directory=Path(tempfile.mkdtemp(prefix="loomsc-postgres-")))

    def __enter__(self) -> "Postgres":
        if self._as_user:
            os.chown(self.directory, pwd.getpwnam("nobody").pw_uid, -1)
        (self.directory / "password").write_text(self._password)
        options = "-D data -E UTF8 -A scram-sha-256 --pwfile password --no-sync -U"
        self._run(find_postgres_program("initdb"), *options.split(), self._name)
        super().__enter__()
        self._run(
            find_postgres_program("psql"), self._admin_url, "-c", f"CREATE DATABASE {self._name}"
        )
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.directory)

    def execute(self, statements: str) -> None:
        self._run(find_postgres_program("psql"), self.url, "-c", statements)

    @property
    def _admin_url(self) -> str:
        return f"{self.url.rpartition('/')[0]}/postgres"

    def _run(self, *command: str) -> None:
        subprocess.run(
            [*self._as_user, *command], cwd=self.directory, check=True, capture_output=True
        )

    def is_ready(self) -> bool:
        command = [find_postgres_program("pg_isready"), "-q", "-d", self._admin_url]
        return subprocess.run(command).returncode == 0


class S3(Program):
    """SeaweedFS. Clients need `credentials` in their environment."""

    url = "s3://bucket/loomsc"
    stop_signal = signal.SIGKILL

    def __init__(self, directory: Path) -> None:
        port = find_free_port()
        self.credentials: Mapping[str, str] = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        parts = ("master", "volume", "filer")
        ports = [
            *(f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")),
            "s3.port.grpc",
        ]
        options = [
            *(f"-{name}={find_free_port()}" for name in ports),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-master.volumeSizeLimitMB=1000"),
            *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0", "-volume.max=30"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        ]
        command = [require_program("weed"), "-logtostderr=true", "server", *options]
        super().__init__(command, directory=directory, env={**os.environ, **self.credentials})
        config = {name.lower(): value for name, value in self.credentials.items()}
        client = {"allow_http": config.pop("aws_allow_http")}
        self._store = from_url(
            self.url, config=config, client_options=client, retry_config={"max_retries": 0}
        )

    def is_ready(self) -> bool:
        with suppress(*OUTAGE_ERRORS, OSError):
            self._store.put("ready", b"ready")  # The first upload makes the bucket.
            return True
        return False

    def list_keys(self) -> set[str]:
        return {entry["path"] for entry in self._store.list().collect()} - {"ready"}
