"""Explaining, checking drift and counting rows, each beside a prediction of the same rows."""

import json
import shutil
import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from statserve.client import Client
from statserve.models.predicting import Prediction
from statserve.operations.traffic import count_rows
from tests.benchmarks.harness import columns, linear, report, shown, timed, workload
from tests.benchmarks.interfaces import written
from tests.benchmarks.serving import JSON, ONE_CORE, rate
from tests.servers import arrow, server


def mixed(n, seed):
    """Eighteen numbers and two categories."""
    X, y = linear(n, 18, seed=seed)
    rng = np.random.default_rng(seed)
    levels = {name: rng.choice([f"{name} {k}" for k in range(size)], n) for name, size in [("town", 30), ("kind", 4)]}
    return pl.DataFrame(columns(X.round(5), y) | levels)


@workload
def explanations(_):
    if not shutil.which("wrk"):
        report("Explanations a second", "skipped", "wrk is not installed")
        return
    rows = mixed(2_000, seed=0)
    body = json.dumps({"rows": rows.drop("y")[:1].to_dicts()}).encode()
    with server(prefix=ONE_CORE, log_requests="most", log=subprocess.DEVNULL) as api:
        api.fit(api.upload(arrow(rows)), {"kind": "ols"}, alias="m")
        (predicting, predicted), (explaining, explained) = (
            rate(api, f"/v1/models/m/{verb}", body, JSON, lambda reply: reply.json()) for verb in ("predict", "explain")
        )
    total = explained["baseline"] + np.sum(list(explained["contributions"].values()))
    np.testing.assert_allclose(total, predicted["predictions"])
    report("Explain 1 row × 20", shown(explaining, rate=True), f"{explaining / predicting:.2f} of predict's rate")

    counting = min(timeit.repeat(partial(count_rows, "m", Prediction("m_0", np.zeros(1))), number=10_000)) / 10_000
    report("Count 1 row for its alias", f"{1e6 * counting:.2f} µs", f"{counting * predicting:.1%} of a prediction")


@workload
def drift(api):
    model = api.fit(api.upload(arrow(mixed(20_000, seed=0))), {"kind": "ols"})["id"]
    for n, form in [(1_000, "records"), (1_000, "csv"), (10_000, "csv"), (10_000, "arrow"), (200_000, "arrow")]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "body")
            file.write_bytes(written(mixed(n, seed=1).drop("y"), form))
            (predicting, _), (checking, reply) = (
                timed(partial(api.send_file, f"/v1/models/{model}/{verb}", file), 15) for verb in ("predict", "drift")
            )
        assert not json.loads(reply)["drifted"]
        report(
            f"Drift of {n:,} rows × 20, as {form}", shown(checking), f"{checking / predicting:.2f} of predict's time"
        )


@workload
def client_row(api):
    import pandas as pd

    rows = mixed(2_000, seed=0)
    model = Client(api.url).model(api.fit(api.upload(arrow(rows)), {"kind": "ols"})["id"])
    row = rows.drop("y")[:1]
    records, expected = timed(partial(model.predict, row.to_dicts()), 200)
    for name, frame in [("polars", row), ("pandas", pd.DataFrame(row.to_dicts()))]:
        seconds, answer = timed(partial(model.predict, frame), 200)
        assert answer == expected
        report(f"Predict 1 row × 20 of a {name} frame, by the client", shown(seconds), f"as records {shown(records)}")
