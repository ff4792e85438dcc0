"""A real PostgreSQL and a real S3-compatible server, SeaweedFS, both on loopback."""

import json
import os
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import psutil
import psycopg

from tests.servers import eventually, free_port, process

PASSWORD, S3_SECRET = "pg-password-7c1f", "s3-secret-90ab"
BUCKET = "registry"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def program(name):
    """Debian keeps PostgreSQL's server programs off the PATH, and .ci/run installs SeaweedFS in the checkout."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [os.environ["PATH"], *postgres, Path(__file__).parents[1] / ".venv-seaweed/bin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def missing_programs():
    return [name for name in ("initdb", "postgres", "weed") if not program(name)]


@contextmanager
def frozen(started):
    """A program that keeps its sockets open, and says nothing."""
    parent = psutil.Process(started.pid)
    parent.suspend()
    family = [parent, *parent.children(recursive=True)]
    try:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.suspend()
        yield
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.resume()


class Postgres:
    def __init__(self, stack):
        self._stack = stack
        self._folder = Path(stack.enter_context(TemporaryDirectory()))
        self._as_user = {"cwd": self._folder}
        self.port = free_port()
        (self._folder / "password").write_text(PASSWORD)
        if os.getuid() == 0:  # which PostgreSQL refuses to run as
            self._as_user["user"] = "nobody"
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--username=statserve", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        subprocess.run([program("initdb"), *options, "data"], check=True, capture_output=True, **self._as_user)
        self.start()

    def url(self):
        return f"postgresql://statserve:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def new_database(self):
        """A schema, which is much quicker to make."""
        name = f"registry_{secrets.token_hex(4)}"
        execute(self.url(), f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def start(self):
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        self.process = self._stack.enter_context(process(command, **QUIET, **self._as_user))
        self._stack.callback(self.stop)  # its children have process groups of their own
        eventually(self._answers)

    def stop(self):
        """As in a crash: connections drop, and the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "PostgreSQL has exited"
        try:
            return execute(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Seaweed:
    """While it runs, the environment has its address and keys, and nothing that could lead to another store."""

    def __init__(self, stack):
        folder = Path(stack.enter_context(TemporaryDirectory()))
        credentials = {"accessKey": "statserve", "secretKey": S3_SECRET}
        identity = {"name": "statserve", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{part}.port{suffix}" for part in ("master", "volume", "filer", "s3") for suffix in ("", ".grpc")]
        ports = {}
        while len(set(ports.values())) < len(names):
            ports = {name: free_port() for name in names}
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 20,
            "volume.minFreeSpace": "10MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        environment = {
            name: value for name, value in os.environ.items() if not name.upper().startswith(("AWS_", "NO_PROXY"))
        } | {
            "AWS_ENDPOINT": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "statserve",
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }
        stack.enter_context(patch.dict(os.environ, environment, clear=True))
        command = [program("weed"), "server", *(f"-{name}={value}" for name, value in options.items())]
        self.process = stack.enter_context(process(command, cwd=folder, **QUIET))
        for name, port in ports.items():  # sockets that no option moves
            stack.callback(Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{port}.sock").unlink, missing_ok=True)
        self._filer = f"http://127.0.0.1:{ports['filer.port']}"
        eventually(self._answers, 120)

    def new_prefix(self):
        return f"s3://{BUCKET}/{secrets.token_hex(4)}"

    def _answers(self):
        """A file in a folder makes the bucket, and shows that a volume can be written."""
        assert self.process.poll() is None, "SeaweedFS has exited"
        try:
            written = httpx.put(f"{self._filer}/buckets/{BUCKET}/ready", content=b"ready", trust_env=False)
            return written.is_success and httpx.get(os.environ["AWS_ENDPOINT"], trust_env=False).status_code
        except httpx.TransportError:
            return False


class Backends:
    def __init__(self, stack):
        self.postgres = Postgres(stack)
        self.seaweed = Seaweed(stack)

    def new_registry(self):
        """The settings of an empty one."""
        return {"database_url": self.postgres.new_database(), "object_store": self.seaweed.new_prefix()}


@contextmanager
def backends():
    with ExitStack() as stack:
        yield Backends(stack)
