import subprocess
import sys
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

from statserve.client import Client, JobFailed, StatserveError

ROWS = {"a": [0, 1, 0, 1, 2], "colour": ["red", "red", "blue", "blue", None], "y": [10.0, 12, 0, 2, 5]}
CURVE = {"kind": "function", "truth": "x1"}


@pytest.fixture
def client(api):
    with Client(api.url) as client:
        yield client


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, dict, lambda rows: pd.DataFrame(rows).convert_dtypes()])
def test_frames_go_in_and_predictions_come_out(client, make):
    model = client.fit(make(ROWS), "y", "ols", missing="drop")
    assert model["n_train"] == 4
    assert model.predict(make({"colour": ["red"], "a": [3]})) == approx([16])
    assert model.evaluate(make(ROWS))["mse"] == approx(0)


def test_a_large_frame_arrives_whole_and_in_order(client):
    rows = pl.DataFrame({"a": np.arange(300_000.0)}).with_columns(colour=pl.lit("red"))
    np.testing.assert_allclose(client.fit(ROWS, "y", "ols").predict(rows), 10 + 2 * rows["a"])


def test_files_exports_and_aliases(client, tmp_path):
    pl.DataFrame(ROWS).write_csv(tmp_path / "rows.csv")
    dataset = client.upload(tmp_path / "rows.csv")
    assert (dataset["name"], len(dataset.rows())) == ("rows.csv", 5)
    first = client.fit(dataset, "y", {"kind": "ridge", "lambda": np.array([1.0, 2.0])}, alias="client")
    first.export(tmp_path / "model.zip")
    second = client.import_model(tmp_path / "model.zip", alias="client")
    assert client.model("client")["id"] == second.id
    assert client.roll_back("client", second).id == first.id


def test_a_simulation_shows_its_progress(client, capsys):
    assert len(client.simulate(CURVE, [{"kind": "knn", "k": range(1, 4)}], replicates=20)["rows"]) == 3
    assert "20/20" in capsys.readouterr().err


def test_problems_become_exceptions(client):
    with pytest.raises(StatserveError, match="'nope'") as refused:
        client.fit(client.dataset("example-classes"), "nope")
    assert (refused.value.code, refused.value.status) == ("unknown_column", 422)
    with pytest.raises(JobFailed, match="not_finite"):
        client.simulate(CURVE | {"truth": "log(x1)"}, ["ols"], progress=False)


def test_only_what_cannot_have_taken_effect_is_retried():
    statuses = [429, 429, None, 503, 503, 204, 200]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if status := statuses.pop(0):
                self.send_response(status)
                self.send_header("retry-after", "0")
                self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as mock, Client(f"http://127.0.0.1:{mock.server_port}") as client:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        with pytest.raises(httpx.TransportError):
            client.request("POST", "/v1/models")
        with pytest.raises(StatserveError, match="503"):
            client.request("POST", "/v1/models")
        with pytest.raises(ValueError, match="Expecting value"):  # the 204, which has no JSON
            client.model("any").predict([{"a": 1}])
        mock.shutdown()
    assert statuses == [200]


def test_importing_it_loads_none_of_the_server():
    code = "import sys, statserve.client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"fastapi", "numpy", "polars", "numba", "statserve.errors"} & set(loaded)


def test_ids_serve_wherever_their_objects_do(client):
    first = client.fit(client.upload(ROWS).id, "y", "ols", alias="by-id")
    client.move_alias("by-id", client.fit(first["dataset"], "y", "ols").id)
    assert client.roll_back("by-id", client.model("by-id")).id == first.id
    assert len(client.model("example-classes").predict("example-classes")) == 300
    spec = {"population": CURVE, "methods": [{"kind": "ols"}], "replicates": 2}
    job = client.request("POST", "/v1/simulations", json=spec).json()["id"]
    assert len(client.job(job).result(progress=False)["rows"]) == 1


def test_a_bare_list_of_predictions_always_lines_up_with_the_rows(client):
    model, gappy = client.fit(ROWS, "y", "ols"), b"a,colour\n1,red\n,\n2,red\n"
    with pytest.raises(StatserveError, match="before row 2"):
        model.predict(gappy)
    assert model.answer(gappy, keep="a")["keep"] == {"a": [1, 2]}
    assert model.predict(b"a,colour\n1,red\n\n\n") == approx([12])
    with pytest.raises(TypeError, match="answer"):
        model.predict(gappy, keep="a")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_small_frame_is_answered_as_it_is_within_a_large_one(client, make):
    def rows(n):
        return {
            "a": [1.5, float("nan"), -2.0, float("nan")] * n,
            "code": ["007", "7", "NA", None] * n,
            "flag": [True, False, False, None] * n,
            "day": [date(2024, 1, 31), date(2020, 2, 29), date(2022, 6, 1), None] * n,
        }

    y = np.random.default_rng(0).normal(size=40) + np.tile([0, 10, 20, 30], 10)
    model = client.fit(make(rows(10) | {"y": y}), "y", {"kind": "ridge", "lambda": 1}, missing="impute")
    assert model.predict(make(rows(1))) == approx(model.predict(make(rows(300)))[:4])


def test_with_no_method_the_server_chooses_one(client):
    model = client.fit("example-regression", "y")
    assert model["method"]["automatic"]
    assert "method" not in model["spec"]
