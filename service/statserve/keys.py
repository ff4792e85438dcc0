"""The keys that a server must have, generated where none are given."""

import os
import secrets
from ipaddress import ip_address
from pathlib import Path

from dotenv import dotenv_values

from statserve.errors import InvalidInput
from statserve.settings import Settings

_NAMES = ("STATSERVE_API_KEY", "STATSERVE_PREDICT_KEY")


def keys_file(settings: Settings) -> Path | None:
    """Put any keys that are needed and missing into the environment, and return the file that holds them."""
    if settings.api_key and settings.api_key == settings.predict_key:
        raise InvalidInput("same_keys", "STATSERVE_API_KEY and STATSERVE_PREDICT_KEY must differ.")
    if settings.api_key or (is_loopback(settings.host) and not settings.predict_key):
        return None
    path = settings.data_dir / "keys.env"
    stored = dotenv_values(path)
    if not all(stored.get(name) for name in _NAMES):
        stored = {name: stored.get(name) or secrets.token_urlsafe(32) for name in _NAMES}
        path.unlink(missing_ok=True)
        path.touch(mode=0o600)
        path.write_text("".join(f"{name}={key}\n" for name, key in stored.items()))
    os.environ.update({name: os.environ.get(name) or stored[name] or "" for name in _NAMES})
    return path


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
