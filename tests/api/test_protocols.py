"""Other tools' own clients, unmodified."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from pytest import approx
from tritonclient.utils import InferenceServerException

from tests.benchmarks.harness import MLSERVER
from tests.servers import accepted

KSERVE = Path(__file__).parents[2] / ".venv-kserve"  # its client does not run on a current Python
X = np.array([[0.5, -1], [0, 1], [2, 0.25]])


@pytest.fixture(scope="module")
def native(api):
    return api.predict("example-classes", {"columns": ["x1", "x2"], "data": X.tolist()}, "probabilities")


@pytest.fixture(scope="module")
def mixed(api):
    rows = {"a": [0, 1, 0, 1, None], "town": ["Zürich", "Zürich", "Oslo", "Oslo", "Oslo"], "y": [10, 12, 0, 2, 1]}
    return api.fit(api.upload(rows), {"kind": "ols"}, missing="impute", alias="mixed")


def tensor(name, values, datatype, binary):
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(values, binary_data=binary)


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient(api, native, mixed, binary):
    with triton.InferenceServerClient(f"127.0.0.1:{api.port}") as client:
        assert all([client.is_server_live(), client.is_server_ready(), client.is_model_ready("mixed")])
        assert not client.is_model_ready("nothing")
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        assert [each["datatype"] for each in client.get_model_metadata("mixed")["inputs"]] == ["FP64", "BYTES"]

        reply = client.infer("example-classes", [tensor("input", X.astype("f4"), "FP32", binary)], request_id="7")
        assert reply.as_numpy("predict_proba") == approx(np.array(native["probabilities"]))
        assert [label.decode() for label in reply.as_numpy("predict")] == native["predictions"]
        assert reply.get_response()["id"] == "7"

        towns = np.array([["Zürich"], ["Oslo"]], dtype=object)
        inputs = [tensor("town", towns, "BYTES", binary), tensor("a", np.array([3, 4]), "INT64", binary)]
        wanted = [triton.InferRequestedOutput("predict", binary_data=binary)]
        assert client.infer("mixed", inputs, outputs=wanted).as_numpy("predict") == approx([16, 8])
        with pytest.raises(InferenceServerException, match=r"\[n, 2\]"):
            client.infer("example-classes", [tensor("input", X.T, "FP64", binary)])


def printed_by(python, script, argument):
    """The JSON from a client that has an environment of its own."""
    done = subprocess.run([python, "-c", script, argument], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


KSERVE_CLIENT = """
import asyncio, json, sys, httpx, kserve, numpy as np

async def calls(url, X, binary):
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    assert await client.is_server_ready(url) is await client.is_server_live(url) is True
    assert await client.is_model_ready(url, "example-classes")
    rows = kserve.InferInput("input", list(np.shape(X)), "FP64")
    rows.set_data_from_numpy(np.array(X), binary_data=binary)
    reply = await client.infer(url, kserve.InferRequest("example-classes", [rows]), "example-classes")
    try:
        await client.infer(url, kserve.InferRequest("nothing", [rows]), "nothing")
    except httpx.HTTPStatusError as refusal:
        return reply.get_output_by_name("predict_proba").as_numpy().tolist(), str(refusal)
    finally:
        await client.close()

print(json.dumps(asyncio.run(calls(*json.loads(sys.argv[1])))))
"""


@pytest.mark.skipif(
    not (KSERVE / ".ready").exists() and not os.environ.get("CI"), reason="needs `make .venv-kserve/.ready`"
)
@pytest.mark.parametrize("binary", [True, False])
def test_kserve_s_client(api, native, binary):
    arguments = json.dumps([api.url, X.tolist(), binary])
    probabilities, refusal = printed_by(KSERVE / "bin/python", KSERVE_CLIENT, arguments)
    assert np.array(probabilities) == approx(np.array(native["probabilities"]))
    assert "no model or alias 'nothing'" in refusal


FRAME = pd.DataFrame({"a": [3, np.nan], "town": ["Zürich", "Oslo"]})


@pytest.mark.parametrize(
    "body",
    [
        json.dumps({"dataframe_split": FRAME.to_dict("split"), "params": {}}),
        json.dumps({"dataframe_split": {"data": FRAME.to_numpy().tolist()}}),
        json.dumps({"dataframe_records": FRAME.to_dict("records")}),
        json.dumps({"instances": FRAME.to_numpy().tolist()}),
        json.dumps({"inputs": FRAME.to_dict("list")}),
        FRAME.to_csv(),
    ],
)
def test_mlflow_s_forms_with_their_bare_nan(api, mixed, body):
    assert accepted(api.post("/mlflow/mixed/invocations", content=body)) == {"predictions": approx([16, 1])}


def test_mlflow_s_error_shape(api, mixed):
    reply = api.post("/mlflow/mixed/invocations", json={"rows": []})
    assert (reply.status_code, reply.json()["error_code"]) == (400, "BAD_REQUEST")
    assert "dataframe_split" in reply.json()["message"]


def test_mlflow_answers_every_row_of_a_csv_or_refuses(api):
    path = "/mlflow/example-classes/invocations"
    assert len(api.post(path, content="x1,x2\n0,1\n1,0\n\n").json()["predictions"]) == 2
    assert "before row 1" in api.post(path, content="x1,x2\n,\n0,1\n1,0\n").json()["message"]
    assert "before row 2" in api.post(path, content="x1,x2\n0,1\n,\n1,0\n").json()["message"]


def test_mlflow_s_own_client(api, mixed, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")  # before it is imported
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    from mlflow.pyfunc.scoring_server.client import ScoringServerClient

    client = ScoringServerClient("127.0.0.1", f"{api.port}/mlflow/mixed")
    client.ping()
    assert client.get_version() == api.get("/v2").json()["version"]
    assert client.invoke(FRAME)["predictions"] == approx([16, 1])
    with pytest.raises(Exception, match="no parameter 'level'"):
        client.invoke(FRAME, params={"level": 0.9})


def test_mlflow_s_probes(api):
    for probe in ("ping", "health", "version"):
        assert api.get(f"/mlflow/example-classes/{probe}").status_code == 200
        assert api.get(f"/mlflow/nothing/{probe}").json()["error_code"] == "RESOURCE_DOES_NOT_EXIST"
    assert api.get("/mlflow/example-classes/version").text == api.get("/v2").json()["version"]


ONE_ROW = {"name": "input", "shape": [1, 2], "datatype": "FP64", "data": [0.5, -1]}
V2, MLFLOW = "/v2/models/example-classes/infer", "/mlflow/example-classes/invocations"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (V2 + "?threshold=0.9", {"inputs": [ONE_ROW]}),
        (V2, {"inputs": [ONE_ROW], "parameters": {"threshold": 0.9}}),
        (V2, {"inputs": [ONE_ROW], "outputs": [{"name": "predict", "parameters": {"threshold": 0.9}}]}),
        (MLFLOW + "?threshold=0.9", {"inputs": [[0.5, -1]]}),
        (MLFLOW, {"inputs": [[0.5, -1]], "params": {"threshold": 0.9}}),
        (MLFLOW, {"inputs": [[0.5, -1]], "threshold": 0.9}),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(api, path, body):
    reply = api.post(path, json=body)
    assert reply.status_code == 400
    assert "'threshold'" in reply.text


def test_notes_travel_in_a_header(api):
    for path, near, far in [
        (V2, {"inputs": [ONE_ROW]}, {"inputs": [ONE_ROW | {"data": [500, 0]}]}),
        (MLFLOW, {"inputs": [[0.5, -1]], "params": None}, {"inputs": [[500, 0]]}),
    ]:
        assert accepted(reply := api.post(path, json=near))
        assert "statserve-notes" not in reply.headers
        assert api.post(path, json=far).headers["statserve-notes"] == "outside_training_range"


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([ONE_ROW | {"name": "x1", "shape": [2]}], "needs the column 'x2'"),
        ([ONE_ROW | {"name": "X1", "shape": [2, 1]}], "needs the column 'x2'"),
        ([ONE_ROW, ONE_ROW], "Two tensors"),
    ],
)
def test_a_column_is_never_taken_for_a_row(api, inputs, words):
    assert words in api.post(V2, json={"inputs": inputs}).json()["error"]


def test_the_advertised_version_answers_and_no_other_does(api, mixed):
    inputs = [
        tensor("a", np.array([3.0]), "FP64", binary=True),
        tensor("town", np.array(["Oslo"], object), "BYTES", binary=True),
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{api.port}") as client:
        (version,) = client.get_model_metadata("mixed")["versions"]
        assert client.is_model_ready("mixed", version)
        assert client.get_model_metadata("mixed", version) == client.get_model_metadata("mixed")
        reply = client.infer("mixed", inputs, version, request_compression_algorithm="gzip")
        assert reply.as_numpy("predict") == approx([6])
        assert not client.is_model_ready("mixed", "example-classes")
        with pytest.raises(InferenceServerException, match="no version"):
            client.infer("mixed", inputs, "example-classes")


MLSERVER_CLIENT = """
import json, sys, numpy as np, pandas as pd
from urllib.request import ProxyHandler, build_opener
from mlserver.codecs import NumpyRequestCodec, PandasCodec
from mlserver.types import InferenceResponse, RequestOutput

def infer(codec, rows, outputs=None):
    request = codec.encode_request(rows)
    request.outputs = outputs
    reply = build_opener(ProxyHandler({})).open(sys.argv[1], request.model_dump_json().encode())
    return codec.decode_response(InferenceResponse.model_validate_json(reply.read()))

X = np.array([[0.0, 0], [9, 9]])
print(json.dumps([
    infer(NumpyRequestCodec, X).tolist(),
    infer(PandasCodec, pd.DataFrame(X, columns=["a", "b"])).to_dict("list"),
    infer(NumpyRequestCodec, X, [RequestOutput(name="predict_proba")]).tolist(),
]))
"""


@pytest.mark.skipif(not (MLSERVER / "mlserver").exists(), reason="MLServer is installed with the benchmarks' peers")
def test_mlserver_s_codecs(api):
    dataset = api.upload({"a": [0, 9], "b": [0, 9], "y": ["très bas", "high enough"]})
    url = f"{api.url}/v2/models/{api.fit(dataset, {'kind': 'knn', 'k': 1})['id']}/infer"
    decoded = printed_by(MLSERVER / "python", MLSERVER_CLIENT, url)
    labels = ["très bas", "high enough"]
    assert decoded == [labels, {"predict": labels}, [[0, 1], [1, 0]]]
