"""The `statserve` command."""

import json
import os
import signal
import sqlite3
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import typer
import uvicorn
from filelock import FileLock, Timeout
from pydantic import ValidationError
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE

from statserve import logs
from statserve.errors import Problem
from statserve.keys import keys_file
from statserve.runtime.processes import exit_with_parent
from statserve.settings import Settings
from statserve.storage.store import Store
from statserve.values import counted

app = typer.Typer(
    help="A REST service for statistical learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def serve(
    host: Annotated[
        str | None, typer.Option(help="Beyond loopback, a key is required.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(help="HTTP processes.", show_default="1")] = None,
    data_dir: Annotated[Path | None, typer.Option(show_default="your user data directory")] = None,
    ephemeral: Annotated[bool, typer.Option("--ephemeral", help="Keep nothing after the server stops.")] = False,
    load: Annotated[
        Path | None, typer.Option(help="Be a read-only replica of the model files here.", exists=True, file_okay=False)
    ] = None,
) -> None:
    """Run the server. Every setting is also an environment variable, STATSERVE_<NAME>."""
    if data_dir and (ephemeral or load):
        _fail("--data-dir cannot go with --ephemeral or --load, which use a temporary directory.")
    flags = {
        "host": host,
        "port": port,
        "workers": workers,
        "data_dir": data_dir,
        "ephemeral": ephemeral or None,
        "load": load,
    }
    # Workers are separate processes, and read their settings from the environment.
    os.environ.update({f"STATSERVE_{name.upper()}": str(value) for name, value in flags.items() if value is not None})
    if data_dir:
        os.environ.pop("STATSERVE_EPHEMERAL", None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has stopped
    with ExitStack() as stack:
        try:
            settings = _prepared(stack)
        except ValidationError as error:
            _fail(" ".join(f"STATSERVE_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors()))
        except (Problem, OSError, sqlite3.DatabaseError) as error:
            _fail(f"Cannot start: {error}")
        uvicorn.run(
            "statserve.cli:worker",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            log_config=logs.CONFIG,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http="statserve.api.http.connection:DecliningProtocol",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=settings.shutdown_seconds,
            timeout_worker_healthcheck=60,
        )


@app.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from statserve.api.app import routes

    typer.echo(json.dumps(routes().openapi(), indent=1))


def worker() -> ASGIApp:
    settings = Settings()
    if settings.workers > 1:
        exit_with_parent(os.getppid())
    from statserve.server import create_app  # only workers need the numerics, which take a while to load

    try:
        return create_app(settings)
    except Problem as problem:
        _fail(f"Cannot start: {problem}", STARTUP_FAILURE)


def _prepared(stack: ExitStack) -> Settings:
    """Lock and recover the data directory, and see to the keys."""
    settings = Settings()
    if settings.dask_scheduler and not find_spec("distributed"):
        _fail('STATSERVE_DASK_SCHEDULER needs the dask extra: pip install ".[dask]" in the checkout.')
    temporary = settings.ephemeral or settings.load
    root = (
        Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="statserve-")))
        if temporary
        else settings.data_dir.resolve()
    )
    os.environ["STATSERVE_DATA_DIR"] = str(root)
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(root / "server.lock").acquire(timeout=1))
    except Timeout:
        _fail(f"Another statserve is using {root}. Stop it, or pass another --data-dir, or --ephemeral.")
    if unlisted := Store(root).recover():
        typer.echo(f"Moved {counted(len(unlisted), 'file')} that the catalogue does not list to {unlisted[0].parent}.")
    if settings.workers > 1:
        # Counters are mapped files, which on a full disk would crash the workers.
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="statserve-", dir=memory)
        )
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "::1": "[::1]"}.get(settings.host, settings.host)
    typer.echo(f"statserve is starting at http://{shown}:{settings.port}/docs, with its data in {root}.")
    typer.echo("The first start after installing compiles the numerics, which takes about half a minute.")
    if path := keys_file(Settings()):
        typer.echo(f"Requests need a key. Read them with: cat {path}")
        typer.echo(f"Under Docker Compose: docker compose exec statserve cat {path}")
    return Settings()


def _fail(message: str, status: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    sys.exit(status)
