"""A job's rows as a flat table."""

from typing import Any

import polars as pl


def result_frame(result: dict[str, Any]) -> pl.DataFrame:
    """Any rank and the method's fields first, then each figure followed by its standard error, such as `bias2_se`."""
    settings, figures = [], []
    for row in result["rows"]:
        method = {name: str(value) if isinstance(value, list) else value for name, value in row["method"].items()}
        lead = ({"rank": row["rank"]} if "rank" in row else {}) | {"method": method.pop("kind")}
        settings.append(lead | {f"method_{name}" if name in row else name: value for name, value in method.items()})
        flat: dict[str, Any] = {}
        for name, value in row.items():
            if not isinstance(value, dict) and name not in lead:
                flat |= {name: value} | ({f"{name}_se": row["se"][name]} if name in row["se"] else {})
        tested = {f"test_{name}": value for name, value in row.get("test", {}).items() if not isinstance(value, list)}
        figures.append(flat | tested)
    return pl.DataFrame(settings, infer_schema_length=None).hstack(pl.DataFrame(figures, infer_schema_length=None))
