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

import numpy as np

from tests.benchmarks.harness import HERE, PEERS, columns, compare, linear, report, workload
from tests.servers import Server, arrow, eventually, free_port, process, server

ONE_CORE = ["taskset", "-c", "0"]
JSON = {"content-type": "application/json"}


def rate(api, path, body, headers, read):
    """The median of three runs, and the answer."""
    reply = api.post(path, content=body, headers=headers)
    assert reply.is_success, reply.text
    with TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        lines = ['wrk.method = "POST"', f'wrk.body = io.open("{folder}/body", "rb"):read("*a")']
        Path(folder, "post.lua").write_text(
            "\n".join(lines + [f'wrk.headers["{k}"] = "{v}"' for k, v in headers.items()])
        )
        command = ["taskset", "-c", "1", "wrk", "-t1", "-c16", "-d3s", "-s", f"{folder}/post.lua", api.url + path]
        outputs = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(3)]
    assert not any("Non-2xx" in output for output in outputs), outputs
    return statistics.median(float(re.search(r"Requests/sec:\s+(\S+)", each)[1]) for each in outputs), read(reply)


@contextmanager
def rival(name, X, y):
    """MLServer with no worker pool or access log, which is its fastest on one core; or FastAPI around scikit-learn."""
    if not (PEERS / name).exists():
        yield None
        return
    port = free_port()
    with TemporaryDirectory() as folder:
        np.savez(Path(folder, "data"), X=X, y=y)
        subprocess.run([PEERS / "python", HERE / "fastapi_peer.py"], cwd=folder, check=True)
        ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
        settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, "metrics_endpoint": None} | ports
        model = {"name": "m", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "model.joblib"}}
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        uvicorn = ["--factory", "--app-dir", HERE, "fastapi_peer:create", "--port", port, "--no-access-log"]
        command = [*ONE_CORE, PEERS / name, *(["start", "."] if name == "mlserver" else uvicorn)]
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
                {"FastAPI + scikit-learn": (fastapi[1], 4), "MLServer": (mlserver[1], 4)},
            ),
            ("Predict 1,000 rows × 20, records", (1_000, "records"), {"FastAPI + scikit-learn": (fastapi[1_000], 4)}),
            ("The same, V2 JSON", (1_000, "v2"), {"MLServer": (mlserver[1_000], 1.5)}),
            ("The same, V2 binary", (1_000, "binary"), {"MLServer (JSON)": (mlserver[1_000], 8)}),
        ]:
            compare(work, rate(api, *calls[call]), peers, rate=True)
