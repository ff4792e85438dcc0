"""The option `keep`: columns of the request that are copied into its reply."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec
import orjson
import polars as pl

from statserve.preprocessing.decoding import is_plain_text
from statserve.settings import limits
from statserve.tables.table import find, match, tidy

ALL = "*"

_LARGEST_INTEGER = 2**63


def kept_names(keep: str, names: Collection[str]) -> list[str]:
    if keep == ALL:
        return list(names)
    wanted = [keep] if match(keep, names) else keep.split(",")  # a name may have a comma in it
    return list(dict.fromkeys(find(name, names) for name in wanted))


def kept_plain(keep: str, body: bytes) -> dict[str, list[Any]] | None:
    """From a JSON body of plain rows, if the table reader would leave these columns as they are."""
    if len(body) > min(limits().max_reply_values, limits().max_reply_bytes):  # or else no limit can be reached
        return None
    with suppress(msgspec.MsgspecError, ValueError, RecursionError, KeyError):
        document = msgspec.json.decode(body)
        if isinstance(document, dict) and document.get("data") is not None:
            records = [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        else:
            records = document["rows"] if isinstance(document, dict) else document
        names = dict.fromkeys(name for record in records for name in record) if keep == ALL else keep.split(",")
        if keep != ALL and len(names) > 1 and keep in records[0]:
            return None
        kept = {name: [record[name] for record in records] for name in names}
        if all(name and tidy(name) == name and _is_plain(cells) for name, cells in kept.items()):
            return kept
    return None


def as_json(kept: list[pl.Series]) -> dict[str, orjson.Fragment]:
    remedy = "Accept CSV or Arrow."
    limits().check("max_reply_values", len(kept) * len(kept[0]), "kept values", remedy)
    limits().check("max_reply_bytes", sum(int(cells.estimated_size()) for cells in kept), "kept bytes", remedy)
    return {cells.name: _json_list(cells) for cells in kept}


def _json_list(cells: pl.Series) -> orjson.Fragment:
    document = cells.alias("v").implode().to_frame().write_json()
    return orjson.Fragment(document.removeprefix('[{"v":').removesuffix("}]"))


def _is_plain(cells: list[Any]) -> bool:
    types = set(map(type, cells)) - {type(None)}
    if types == {str}:
        return is_plain_text(cells)
    if types == {int}:
        return all(cell is None or abs(cell) < _LARGEST_INTEGER for cell in cells)
    return types in ({float}, {bool}, set())
