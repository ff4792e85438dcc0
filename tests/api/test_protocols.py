"""Other tools' own clients, unmodified."""

import asyncio
import json

import kserve
import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from httpx import HTTPStatusError
from pytest import approx
from tritonclient.utils import InferenceServerException

from tests.servers import accepted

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


@pytest.mark.parametrize("binary", [True, False])
def test_kserve_s_client(api, native, binary):
    async def calls():
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        assert await client.is_server_ready(api.url) is await client.is_server_live(api.url) is True
        assert await client.is_model_ready(api.url, "example-classes")
        rows = kserve.InferInput("input", list(X.shape), "FP64")
        rows.set_data_from_numpy(X, binary_data=binary)
        reply = await client.infer(api.url, kserve.InferRequest("example-classes", [rows]), "example-classes")
        assert reply.get_output_by_name("predict_proba").as_numpy() == approx(np.array(native["probabilities"]))
        with pytest.raises(HTTPStatusError, match="no model or alias 'nothing'"):
            await client.infer(api.url, kserve.InferRequest("nothing", [rows]), "nothing")
        await client.close()

    asyncio.run(calls())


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
