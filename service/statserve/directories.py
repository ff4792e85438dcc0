"""The folders that a server works in: taking one for itself, and making sure that libraries have somewhere to write."""

import itertools
import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

import statserve
from statserve.errors import Conflict, InvalidInput
from statserve.settings import Settings

LOCK_WAIT_SECONDS = 1


def claim_root(settings: Settings, stack: ExitStack) -> Path:
    """The folder that is this server's alone until the stack closes."""
    if settings.ephemeral or settings.load:
        if settings.database_url:
            raise InvalidInput("invalid_setting", "--ephemeral and --load cannot go with STATSERVE_DATABASE_URL.")
        return temporary_directory(stack)
    data_dir = settings.data_dir.resolve()
    if not settings.database_url:
        return lock_directory(data_dir, stack)
    # A shared registry leaves only scratch here, so any number of servers take a folder each.
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in itertools.count(1):
        with suppress(Conflict):
            return lock_directory(data_dir / f"server-{number}", stack, wait_seconds=0)
    raise AssertionError


def lock_directory(root: Path, stack: ExitStack, wait_seconds: float = LOCK_WAIT_SECONDS) -> Path:
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(root / "server.lock").acquire(timeout=wait_seconds))
    except Timeout:
        detail = f"Another statserve is using {root}. Stop it, or pass another --data-dir, or --ephemeral."
        raise Conflict("directory_in_use", detail) from None
    return root


def temporary_directory(stack: ExitStack, parent: str | Path | None = None) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="statserve-", dir=parent)))


def provide_caches(root: Path) -> None:
    """On a read-only root, or for a user with no home, the libraries' caches go into the server's own folder."""
    home_is_writable = _is_writable(user_cache_path())
    # numba will not even read from a folder that it cannot write, so one that came with an image is copied.
    compiled = os.environ.get("NUMBA_CACHE_DIR")
    has_default = home_is_writable or _is_writable(Path(statserve.__file__).parent)
    if not (_is_writable(Path(compiled).absolute()) if compiled else has_default):
        cache = root / "cache/numba"
        if compiled and Path(compiled).is_dir():
            shutil.copytree(compiled, cache, copy_function=shutil.copyfile, dirs_exist_ok=True)
            for folder in (cache, *cache.glob("*/")):
                folder.chmod(0o700)
        os.environ["NUMBA_CACHE_DIR"] = str(cache)
    if not home_is_writable:
        os.environ.setdefault("MPLCONFIGDIR", str(root / "cache/matplotlib"))


def _is_writable(folder: Path) -> bool:
    """Or could be made."""
    existing = next((path for path in (folder, *folder.parents) if os.access(path, os.F_OK)), None)
    return folder.is_absolute() and existing is not None and os.access(existing, os.W_OK)
