"""Predictions a second: each server on one core, and wrk on another with 16 connections."""

import json
import os
import re
import shutil
import statistics
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from tests.benchmarks.harness import HERE, MLSERVER, PEERS, columns, compare, linear, report, shown, workload
from tests.servers import Server, arrow, eventually, free_port, process, server

ONE_CORE = ["taskset", "-c", "0"]
JSON = {"content-type": "application/json"}


def rate(api, path, body, headers, read, seconds=3):
    """The median of three runs, and the answer."""
    reply = api.post(path, content=body, headers=headers)
    assert reply.is_success, reply.text
    with TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        lines = ['wrk.method = "POST"', f'wrk.body = io.open("{folder}/body", "rb"):read("*a")']
        Path(folder, "post.lua").write_text(
            "\n".join(lines + [f'wrk.headers["{k}"] = "{v}"' for k, v in headers.items()])
        )
        load = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", f"{folder}/post.lua", api.url + path]
        command = ["taskset", "-c", "1", *load]
        outputs = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(3)]
    assert not any("Non-2xx" in output for output in outputs), outputs
    return statistics.median(float(re.search(r"Requests/sec:\s+(\S+)", each)[1]) for each in outputs), read(reply)


@contextmanager
def rival(name, X, y):
    """MLServer with no worker pool or access log, which is its fastest on one core; or FastAPI around scikit-learn."""
    programs = MLSERVER if name == "mlserver" else PEERS
    if not (programs / name).exists():
        yield None
        return
    port = free_port()
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "data"), X=X, y=y)
        subprocess.run([programs / "python", HERE / "fastapi_peer.py"], cwd=folder, check=True)
        ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
        settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, "metrics_endpoint": None} | ports
        model = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        uvicorn = ["--factory", "--app-dir", HERE, "fastapi_peer:create", "--port", port, "--no-access-log"]
        command = [*ONE_CORE, programs / name, *(["start", "."] if name == "mlserver" else uvicorn)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with process(command, cwd=folder, env=os.environ | {"OTEL_SDK_DISABLED": "true"}, **quiet) as started:
            api = Server(port, started)
            eventually(lambda: api.answers("/v2/models/m/ready" if name == "mlserver" else "/docs"))
            yield api


@workload
def predictions(_):
    if not shutil.which("wrk"):
        report("Predictions a second", "skipped", "wrk is not installed")
        return
    X, y = linear(1_000, 20)
    calls = {}
    for n in (1, 1_000):
        tensor = {"name": "input", "shape": [n, 20], "datatype": "FP64"}
        records = {"rows": [{f"x{j + 1}": value for j, value in enumerate(row)} for row in X[:n].tolist()]}
        v2 = {"inputs": [tensor | {"data": X[:n].ravel().tolist()}]}
        head = {
            "inputs": [tensor | {"parameters": {"binary_data_size": X[:n].nbytes}}],
            "parameters": {"binary_data_output": True},
        }
        head = json.dumps(head).encode()
        calls[n, "records"] = (
            "/v1/models/m/predict",
            json.dumps(records).encode(),
            JSON,
            lambda r: r.json()["predictions"],
        )
        calls[n, "v2"] = ("/v2/models/m/infer", json.dumps(v2).encode(), JSON, lambda r: r.json()["outputs"][0]["data"])
        length = {"inference-header-content-length": str(len(head))}
        calls[n, "binary"] = (
            "/v2/models/m/infer",
            head + X[:n].tobytes(),
            length,
            lambda r, n=n: np.frombuffer(r.content[-8 * n :]),
        )
    with rival("uvicorn", X, y) as api:
        fastapi = {n: api and rate(api, *calls[n, "records"]) for n in (1, 1_000)}
    with rival("mlserver", X, y) as api:
        mlserver = {n: api and rate(api, *calls[n, "v2"]) for n in (1, 1_000)}
    with server(prefix=ONE_CORE, log_requests="most", log=subprocess.DEVNULL) as api:
        api.fit(api.upload(arrow(columns(X, y))), {"kind": "ols"}, alias="m")
        for work, call, peers in [
            (
                "Predict 1 row × 20",
                (1, "records"),
                {"FastAPI + scikit-learn": fastapi[1], "MLServer": mlserver[1]},
            ),
            ("Predict 1,000 rows × 20, records", (1_000, "records"), {"FastAPI + scikit-learn": fastapi[1_000]}),
            ("The same, V2 JSON", (1_000, "v2"), {"MLServer": mlserver[1_000]}),
            ("The same, V2 binary", (1_000, "binary"), {"MLServer (JSON)": mlserver[1_000]}),
        ]:
            compare(work, rate(api, *calls[call]), peers, rate=True)


NUMBERS = [f"x{j + 1}" for j in range(20)]


class Variation(NamedTuple):
    """How a call differs from least squares on 20 numbers, sent as one JSON record."""

    spec: dict = {}
    also: tuple = ()  # the other columns in the row
    query: str = ""
    cells: dict = {}  # that replace the row's own
    encode: object = pl.DataFrame.write_json


def with_features(*names, **derived):
    return {"features": [*NUMBERS, *names, *derived], "derived": derived}


VARIATIONS = {
    "two categories": Variation(with_features("origin", "dest"), ("origin", "dest")),
    "a date": Variation(with_features("day"), ("day",)),
    "`keep`": Variation(also=("origin",), query="keep=origin"),
    "an expression on text": Variation(with_features(local="origin == dest"), ("origin", "dest")),
    "an expression on a date": Variation(with_features(weekend="weekday(day) >= 6"), ("day",)),
    "a gap": Variation(query="unseen=average", cells={"x1": None}),
    "a new level": Variation(with_features("origin"), query="unseen=average", cells={"origin": "new"}),
    "a value out of range": Variation(cells={"x1": 99}),
    "a t interval": Variation(query="level=0.9&interval_method=t"),
    "a conformal interval": Variation({"method": {"kind": "ridge"}}, query="level=0.9"),
    "a spline": Variation({"terms": ["spline(x1, 4)"]}),
    "a polynomial": Variation({"terms": ["poly(x1, 3)"]}),
    "a number as a category": Variation({"terms": ["category(hour)"]}, ("hour",)),
    "an interaction": Variation({"terms": ["x1:origin"]}, ("origin",)),
    "a log target": Variation({"target": "size", "transform": "log"}),
    "a Poisson model": Variation({"target": "hour", "method": {"kind": "glm"}, "family": "poisson"}),
    "the additive model": Variation({"method": {"kind": "additive"}}),
    "KNN": Variation({"method": {"kind": "knn", "k": 5}}),
    "KNN for classes": Variation({"target": "origin", "method": {"kind": "knn", "k": 5}}),
    "logistic regression": Variation({"target": "origin", "method": {"kind": "logistic"}}),
    "CSV": Variation(encode=pl.DataFrame.write_csv),
    "Arrow": Variation(encode=arrow),
}


def one_row_rate(api, dataset, row, variation):
    """The answer under load is checked against the table reader's, which `types` calls in."""
    model = api.fit(dataset, **{"method": {"kind": "ols"}, "features": NUMBERS} | variation.spec)
    path = f"/v1/models/{model['id']}/predict?{variation.query}"
    body = variation.encode(pl.DataFrame([{name: row[name] for name in (*NUMBERS, *variation.also)} | variation.cells]))
    body = body.encode() if isinstance(body, str) else body
    per_second, answer = rate(api, path, body, {}, lambda reply: reply.json()["predictions"], seconds=1)
    assert answer == api.post(f"{path}&types=x2:number", content=body).json()["predictions"]
    return per_second


def varied_table(n=1_000):
    X, y = linear(n, len(NUMBERS))
    rng = np.random.default_rng(0)
    towns = {name: rng.choice(["Bern", "Oslo", "Rome"], n) for name in ("origin", "dest")}
    times = {"day": np.datetime64("2024-01-01") + np.arange(n), "hour": np.arange(n) % 24}
    return pl.DataFrame(columns(X, y) | towns | times | {"size": np.exp(y / 4)})


@workload
def one_row(_, names=VARIATIONS):
    if not shutil.which("wrk"):
        report("One row, in every variation", "skipped", "wrk is not installed")
        return
    table = varied_table()
    row = table.row(0, named=True)
    with server(prefix=ONE_CORE, log_requests="most", log=subprocess.DEVNULL) as api:
        dataset = api.upload(arrow(table))
        plain = one_row_rate(api, dataset, row, Variation())
        report("Predict 1 row × 20, plain numbers", shown(plain, rate=True))
        for name in names:
            variation = VARIATIONS[name]
            varied = one_row_rate(api, dataset, row, variation)
            report(f"The same, with {name}", shown(varied, rate=True), f"plain: **{varied / plain:.2f}×**")
