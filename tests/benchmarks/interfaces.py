"""Uploads and predictions in each form, beside the obvious pandas script, which has no HTTP and stores nothing."""

import io
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from statserve.client import Client
from tests.benchmarks.harness import columns, compare, linear, peer, timed, workload
from tests.servers import arrow


def written(frame, form):
    if form == "split":
        return orjson.dumps({"columns": frame.columns, "data": frame.rows()})
    if form == "arrow":
        return arrow(frame)
    out = io.BytesIO()
    european = partial(frame.write_csv, separator=";", decimal_comma=True)
    writers = {"csv": frame.write_csv, "csv2": european, "records": frame.write_json, "parquet": frame.write_parquet}
    writers.get(form, frame.write_excel)(out)
    return out.getvalue()


def uploaded_mean(api, body):
    """Of x1. The body is sent from a file, as curl would; httpx's own sending would take most of the time."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        return timed(lambda: json.loads(api.send_file("/v1/datasets", Path(folder, "body")))["columns"][0]["mean"])


@workload
def uploads(api):
    numbers = pl.DataFrame(columns(linear(500_000, 21)[0].round(6)))
    rng = np.random.default_rng(0)
    gaps = numbers.select(pl.all().map_batches(lambda cells: cells.set(pl.Series(rng.random(len(cells)) < 0.02), None)))
    mixed = gaps.with_columns(
        x2=pl.col("x2").mul(100).cast(int), x3=pl.format("level {}", pl.col("x3").mul(9).cast(int))
    )
    for work, body, form in [
        ("a 99 MB numeric CSV, durably", written(numbers, "csv"), "csv"),
        ("a tenth of its rows", written(numbers[:50_000], "csv"), "csv"),
        ("the 99 MB with NA, integers and text", mixed.write_csv(null_value="NA").encode(), "csv"),
        ("the same with semicolons and decimal commas", written(numbers, "csv2"), "csv2"),
        ("the same as Parquet", written(numbers, "parquet"), "parquet"),
        ("100,000 × 21 as JSON records", written(numbers[:100_000], "records"), "records"),
        ("10,000 × 21 as xlsx", written(numbers[:10_000], "xlsx"), "xlsx"),
        ("10 × 21 as CSV", written(numbers[:10], "csv"), "csv"),
    ]:
        compare(
            f"Upload {work}",
            uploaded_mean(api, body),
            {"pandas, reading only": peer("read", body=body, form=form)},
        )


@workload
def scoring(api):
    X, y = linear(1_000, 4)
    model = api.fit(api.upload(arrow(columns(X, y))), {"kind": "ols"})["id"]
    client = Client(api.url).model(model)
    for n in (1, 10, 10_000, 5_000_000):
        frame = pl.DataFrame(columns(linear(n, 4, seed=1)[0].round(4)))
        is_huge = n > 10**6
        repeats = 3 if is_huge else 30
        for form in ("records", "split", "csv", "arrow", "client"):
            if is_huge and form == "records":  # which would exceed the body limit
                continue
            body = written(frame, "arrow" if form == "client" else form)
            if form == "client":
                seconds, predictions = timed(lambda frame=frame: client.predict(frame), repeats)
            else:
                with tempfile.TemporaryDirectory() as folder:
                    Path(folder, "body").write_bytes(body)
                    send = partial(api.send_file, f"/v1/models/{model}/predict", Path(folder, "body"))
                    seconds, reply = timed(send, repeats)
                predictions = json.loads(reply)["predictions"]
            script = peer("score", body=body, form="arrow" if form == "client" else form, X=X, y=y)
            work = f"Predict {n:,} rows × 4, {'by the Python client' if form == 'client' else f'as {form}'}"
            compare(work, (seconds, np.mean(predictions)), {"pandas + scikit-learn": script})
