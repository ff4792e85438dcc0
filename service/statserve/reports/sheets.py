"""A job's rows as a flat table."""

from typing import Any

import polars as pl


def result_frame(result: dict[str, Any]) -> pl.DataFrame:
    """The method's fields first, then each figure followed by its standard error, such as `bias2_se`."""
    settings, figures = [], []
    for row in result["rows"]:
        method = {name: str(value) if isinstance(value, list) else value for name, value in row["method"].items()}
        settings.append(
            {"method": method.pop("kind"), **{f"method_{k}" if k in row else k: v for k, v in method.items()}}
        )
        flat: dict[str, Any] = {}
        for name, value in row.items():
            if not isinstance(value, dict):
                flat |= {name: value} | ({f"{name}_se": row["se"][name]} if name in row["se"] else {})
        tested = {f"test_{name}": value for name, value in row.get("test", {}).items() if not isinstance(value, list)}
        figures.append(flat | tested)
    return pl.DataFrame(settings, infer_schema_length=None).hstack(pl.DataFrame(figures, infer_schema_length=None))
