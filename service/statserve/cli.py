"""The `statserve` command."""

import json
import os
import signal
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NoReturn

import typer
import uvicorn
from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE

from statserve import __version__, logs
from statserve.directories import claim_root, lock_directory, provide_caches, temporary_directory
from statserve.errors import Problem
from statserve.keys import KEYS_FILE, keys_file, write_private
from statserve.runtime.garbage import starting_up
from statserve.runtime.processes import exit_with_parent
from statserve.settings import Limits, Settings, enforce
from statserve.storage.embedded import EmbeddedStore
from statserve.storage.opening import open_store
from statserve.storage.store import Store
from statserve.storage.transfer import Copied, back_up, copy_store, existing_directory
from statserve.values import counted, listed

KEEP_ALIVE_SECONDS = 75  # longer than the 60 of common proxies, so that they close first
WORKER_HEALTHCHECK_SECONDS = 20  # a worker that dies while it is being asked is replaced only after this long
_BROWSABLE_HOSTS = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "::1": "[::1]"}

DataDir = Annotated[Path | None, typer.Option(show_default="your user data directory")]

app = typer.Typer(
    help="A REST service for statistical learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(*, is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"statserve {__version__}")
        raise typer.Exit


@app.callback()
def main(
    *,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Options that come before any command."""


@app.command()
def serve(
    *,
    host: Annotated[
        str | None, typer.Option(help="Beyond loopback, a key is required.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(help="HTTP processes.", show_default="1")] = None,
    data_dir: DataDir = None,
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
        with _explained("Cannot start"):
            settings = _prepare_server(stack)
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
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.shutdown_seconds,
            timeout_worker_healthcheck=WORKER_HEALTHCHECK_SECONDS,
        )


@app.command()
def backup(
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new or empty folder.", file_okay=False)],
    data_dir: DataDir = None,
) -> None:
    """Copy everything that is stored, even while a server runs. To restore, serve with --data-dir DEST."""
    with _explained("Cannot back up"), ExitStack() as stack:
        settings = Settings()
        root = data_dir or settings.data_dir
        source = _registry(settings, stack) if settings.database_url and not data_dir else existing_directory(root)
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        if {path.name for path in destination.iterdir()} - {"lost+found"}:
            _fail(f"{destination} is not empty. Name a new folder.")
        enforce(Limits(min_free_disk_bytes=0))
        if isinstance(source, Path) and (root / KEYS_FILE).exists():
            write_private(destination / KEYS_FILE, (root / KEYS_FILE).read_text())
        _report(back_up(source, destination), str(destination))


@app.command()
def copy(
    source: Annotated[Path | None, typer.Option("--from", help="A data directory to copy into the registry.")] = None,
    destination: Annotated[Path | None, typer.Option("--to", help="A data directory to copy it into.")] = None,
) -> None:
    """Copy between a data directory and the shared registry that the environment names. Ids are kept."""
    if (source is None) == (destination is None):
        _fail("Give either --from DIR or --to DIR.")
    with _explained("Cannot copy"), ExitStack() as stack:
        settings = Settings()
        if not settings.database_url:
            _fail("Name the registry with STATSERVE_DATABASE_URL and STATSERVE_OBJECT_STORE.")
        enforce(Limits(min_free_disk_bytes=0))
        registry = _registry(settings, stack)
        if source:
            provide_caches(registry.root)
            _report(copy_store(existing_directory(source), registry), "the registry")
        elif destination:
            directory = stack.enter_context(closing(EmbeddedStore(lock_directory(destination, stack))))
            directory.prepare()
            _report(copy_store(registry, directory), str(destination))


@app.command()
def openapi() -> None:
    """Print the OpenAPI document."""
    from statserve.api.app import routes

    typer.echo(json.dumps(routes().openapi(), indent=1))


def worker() -> ASGIApp:
    settings = Settings()
    if settings.workers > 1:
        exit_with_parent(os.getppid())
    with starting_up():
        from statserve.server import create_app  # only workers need the numerics, which take a while to load

    try:
        return create_app(settings)
    except Problem as problem:
        _fail(f"Cannot start: {problem}", STARTUP_FAILURE)


def _prepare_server(stack: ExitStack) -> Settings:
    """Take a folder, bring the store up to date, and see to the keys. Workers inherit it all in the environment."""
    settings = Settings()
    if settings.dask_scheduler and not find_spec("distributed"):
        _fail('STATSERVE_DASK_SCHEDULER needs the dask extra: pip install ".[dask]" in the checkout.')
    root = claim_root(settings, stack)
    os.environ["STATSERVE_DATA_DIR"] = str(root)
    keys = keys_file(Settings())
    provide_caches(root)
    with closing(open_store(settings, root)) as store:
        if unlisted := store.prepare():
            files = counted(len(unlisted), "file")
            typer.echo(f"Moved {files} that the catalogue does not list to {unlisted[0].parent}.")
    os.environ["TMPDIR"] = str(store.scratch)
    if settings.workers > 1:
        # Counters are mapped files, which on a full disk would crash the workers.
        parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else store.scratch
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(temporary_directory(stack, parent))
    address = f"http://{_BROWSABLE_HOSTS.get(settings.host, settings.host)}:{settings.port}"
    typer.echo(
        f"statserve is starting at {address}/, with its data in {'a shared registry' if store.shared else root}."
    )
    typer.echo("The first start after installing compiles the numerics, so it takes longer.")
    if keys:
        typer.echo(f"Requests need a key. Read them with: cat {keys}")
        typer.echo(f"Under Docker Compose: docker compose exec statserve cat {keys}")
    return Settings()


def _registry(settings: Settings, stack: ExitStack) -> Store:
    # On a read-only root, the data directory is the only place for scratch files.
    scratch = temporary_directory(stack, settings.data_dir if os.access(settings.data_dir, os.W_OK) else None)
    store = stack.enter_context(closing(open_store(settings, scratch)))
    store.prepare()
    return store


def _report(copied: Copied, destination: str) -> None:
    items = f"{counted(copied.datasets, 'dataset')}, {counted(copied.models, 'model')}"
    aliases = f"{copied.aliases:,} {'alias' if copied.aliases == 1 else 'aliases'}"
    typer.echo(f"Copied {items}, {aliases} and {counted(copied.jobs, 'job')} to {destination}.")
    if copied.damaged:
        _fail(f"The stored file of {listed(copied.damaged)} is damaged or gone, and so is its copy. The rest is sound.")


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    """Turn what an operator can mend into one sentence."""
    try:
        yield
    except ValidationError as error:
        _fail(" ".join(f"STATSERVE_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors()))
    except DBAPIError as error:  # such as a user who may not create tables
        _fail(f"{failure}: The database refused: {error.orig}")
    except (Problem, OSError, sqlite3.DatabaseError) as error:
        _fail(" ".join([f"{failure}: {error}", *getattr(error, "__notes__", [])]))


def _fail(message: str, status: int = 1) -> NoReturn:
    typer.echo(message, err=True)
    sys.exit(status)
