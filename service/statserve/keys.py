"""The keys that a server must have, generated where none are set."""

import os
import secrets
from ipaddress import ip_address
from pathlib import Path

from dotenv import dotenv_values

from statserve.errors import InvalidInput
from statserve.settings import Settings

KEYS_FILE = "keys.env"
_NAMES = ("STATSERVE_API_KEY", "STATSERVE_PREDICT_KEY")
_KEY_BYTES = 32


def keys_file(settings: Settings) -> Path | None:
    """Put any keys that are needed and missing into the environment, and return the file that holds them."""
    if settings.api_key and settings.api_key == settings.predict_key:
        raise InvalidInput("same_keys", "STATSERVE_API_KEY and STATSERVE_PREDICT_KEY must differ.")
    if settings.api_key or (is_loopback(settings.host) and not settings.predict_key):
        return None
    if settings.database_url:
        detail = "Servers that share a registry must share their keys, so none is generated. Set STATSERVE_API_KEY."
        raise InvalidInput("missing_key", detail)
    path = settings.data_dir / KEYS_FILE
    stored = dotenv_values(path)
    if not all(stored.get(name) for name in _NAMES):
        stored = {name: stored.get(name) or secrets.token_urlsafe(_KEY_BYTES) for name in _NAMES}
        write_private(path, "".join(f"{name}={key}\n" for name, key in stored.items()))
    os.environ.update({name: os.environ.get(name) or stored[name] or "" for name in _NAMES})
    return path


def write_private(path: Path, text: str) -> None:
    """For its owner's eyes alone, from the first byte."""
    path.unlink(missing_ok=True)
    path.touch(mode=0o600)
    with path.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
