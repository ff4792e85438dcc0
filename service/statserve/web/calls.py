"""Calls to a model, ready to paste. Whatever a column is named, it stays inside its quotes."""

import json
import shlex
from collections.abc import Mapping


def curl_call(server: str, ref: str, row: Mapping[str, object], *, needs_key: bool) -> str:
    parts = [f"curl {shlex.quote(f'{server}/v1/models/{ref}/predict')}"]
    if needs_key:
        parts.append('-H "Authorization: Bearer $STATSERVE_API_KEY"')
    parts.append(f"-d {shlex.quote(json.dumps([row], ensure_ascii=False))}")
    return " \\\n  ".join(parts)


def python_call(server: str, ref: str, row: Mapping[str, object], *, needs_key: bool) -> str:
    key = "  # it takes the key from STATSERVE_API_KEY" if needs_key else ""
    return "\n".join(
        [
            "from statserve.client import Client",
            "",
            f"with Client({server!r}) as client:{key}",
            f"    model = client.model({ref!r})",
            f"    print(model.predict([{dict(row)!r}]))",
        ]
    )
