"""What /v1's calls on rows refuse, note and keep to themselves."""

import socket

import pytest
from pytest import approx

from tests.servers import accepted, refusal, server

OLS = {"kind": "ols"}
KNN = {"kind": "knn", "k": 1}
ROW = [{"x1": 0, "x2": 0, "x3": 0, "x4": 0}]


def test_a_level_alone_asks_for_a_prediction_interval(api):
    alone = api.predict("example-regression", ROW, level=0.9)
    assert alone == api.predict("example-regression", ROW, level=0.9, interval="prediction")
    assert alone["lower"] < alone["predictions"] < alone["upper"]
    assert "regression" in refusal(api.post("/v1/models/example-classes/predict?level=0.9", json=ROW))


def test_the_reply_names_the_interval_s_method_which_may_be_asked_for(api):
    model = api.fit("example-regression", OLS)["id"]
    default, t, conformal = (
        api.predict(model, ROW, **options)
        for options in ({"level": 0.95}, {"interval_method": "t"}, {"interval_method": "conformal"})
    )
    assert (t["interval_method"], conformal["interval_method"]) == ("t", "conformal")
    assert default == t
    assert conformal["lower"] != t["lower"]
    as_file = api.post(f"/v1/models/{model}/predict?level=0.9", json=ROW, headers={"accept": "text/csv"})
    assert as_file.headers["statserve-interval-method"] == "t"
    assert "ols" in refusal(
        api.post(f"/v1/models/{api.fit('example-regression', KNN)['id']}/predict?interval_method=t", json=ROW)
    )


def test_every_protocol_obeys_what_the_fit_stored(api):
    dataset = api.upload({"town": list("aabb"), "y": ["paid", "paid", "paid", "default"]})
    model = api.fit(dataset, {"kind": "knn", "k": 4}, positive="default", threshold=0.2, unseen="average")["id"]
    rows = [{"town": "new", "y": "paid"}]
    for verb in ("predict", "probabilities", "evaluate"):
        assert api.predict(model, rows, verb)["positive"] == "default"
    assert api.predict(model, rows)["predictions"] == ["default"]
    assert api.predict(model, rows, threshold=0.3)["predictions"] == ["paid"]
    assert "'new'" in refusal(api.post(f"/v1/models/{model}/predict?unseen=refuse", json=rows))
    mlflow = api.post(f"/mlflow/{model}/invocations", json={"instances": rows})
    tensor = {"name": "town", "shape": [1], "datatype": "BYTES", "data": ["new"]}
    v2 = api.post(f"/v2/models/{model}/infer", json={"inputs": [tensor]})
    assert mlflow.json()["predictions"] == v2.json()["outputs"][0]["data"] == ["default"]
    assert mlflow.headers["statserve-notes"] == v2.headers["statserve-notes"] == "unseen_levels"


def test_another_currency_is_refused_in_a_file_and_in_a_stored_dataset(api):
    model = api.fit(api.upload("price,y\n€1,2\n€2,4\n€3,6\n".encode()), OLS)["id"]
    path = f"/v1/models/{model}/predict"
    assert accepted(api.post(path, content="price\n€2.5\n"))["predictions"] == approx([5])
    dollars = b"price,y\n$2.5,5\n"
    for reply in (
        api.post(path, content=dollars),
        api.post(path, json={"dataset": api.upload(dollars)}),
        api.post(f"/v1/models/{model}/evaluate", content=dollars),
    ):
        assert "'price' is in '$'" in refusal(reply)


def test_rows_are_read_in_the_charset_that_they_declare(api):
    model = api.fit(api.upload({"town": ["Омск", "Тверь"], "y": [1, 2]}), KNN)["id"]
    sent = {"content": "town\nТверь\n".encode("cp1251"), "headers": {"content-type": "text/csv; charset=cp1251"}}
    for path in (f"/v1/models/{model}/predict", f"/mlflow/{model}/invocations"):
        assert accepted(api.post(path, **sent))["predictions"] == [2]


@pytest.mark.parametrize("verb", ["predict", "evaluate", "neighbors"])
def test_a_call_outlives_the_model_that_its_alias_pointed_at(api, verb):
    """The alias moves, and its model is deleted, between the request's headers and its body."""
    dataset = api.upload({"x": [1, 2], "y": [1, 2]})
    old = api.fit(dataset, KNN, alias=f"moving-{verb}")["id"]
    body = b'[{"x": 1, "y": 1}]'
    head = f"POST /v1/models/moving-{verb}/{verb} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    with socket.create_connection(("127.0.0.1", api.port)) as connection:
        connection.sendall(f"{head}Connection: close\r\n\r\n".encode())
        new = api.fit(dataset, KNN, alias=f"moving-{verb}")["id"]
        assert api.delete(f"/v1/models/{old}").is_success
        connection.sendall(body)
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 200")
    assert new.encode() in reply


@pytest.fixture(scope="module")
def guarded():
    with server(api_key="full", predict_key="limited", max_reply_bytes=50_000) as api:
        api.headers["authorization"] = "Bearer full"
        yield api


def test_the_predict_key_reads_no_training_data_out_of_a_reply(guarded):
    rows = {"customer": ["Acme", "Zenith"] * 3, "hour": [7531, 8642] * 3, "x": [1357, 1400, 1500, 1600, 1700, 2468]}
    model = guarded.fit(guarded.upload(rows | {"y": [1, 2, 4, 3, 6, 5]}), OLS, terms=["category(hour)"])["id"]
    known = {"customer": "Acme", "hour": 7531, "x": 1500}
    limited = {"authorization": "Bearer limited"}
    for odd in ({"customer": "new"}, {"hour": 1}, {"x": 10**6}, {"x": None}):
        row = known | odd
        tensors = [{"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]} for name, cell in row.items()]
        for path, body in [
            (f"/v1/models/{model}/predict", [row]),
            (f"/v1/models/{model}/predict?unseen=average", [row]),
            (f"/v2/models/{model}/infer", {"inputs": tensors}),
            (f"/mlflow/{model}/invocations", {"instances": [row]}),
        ]:
            reply = guarded.post(path, json=body, headers=limited)
            assert reply.status_code in (200, 400, 422)
            said = reply.json()
            words = str([said.get(part) for part in ("detail", "error", "message", "notes")])
            assert not any(secret in words for secret in ("Zenith", "8642", "1357", "2468", "1,357", "2,468")), words
    assert "Zenith" in refusal(guarded.post(f"/v1/models/{model}/predict", json=[known | {"customer": "new"}]))


def test_a_json_reply_is_limited_in_bytes(guarded):
    model = guarded.fit(guarded.upload({"x": [0, 1], "y": ["short", "long" * 250]}), KNN)["id"]
    path = f"/v1/models/{model}"
    assert len(guarded.predict(model, [{"x": 0}] * 100)["predictions"]) == 100
    for verb in ("predict", "neighbors"):
        assert "MAX_REPLY_BYTES" in refusal(guarded.post(f"{path}/{verb}", json=[{"x": 1}] * 100))
    assert "MAX_REPLY_BYTES" in refusal(guarded.post(f"{path}/predict?keep=z", json=[{"x": 0, "z": "z" * 1000}] * 100))
    assert len(guarded.post(f"{path}/predict", json=[{"x": 1}] * 100, headers={"accept": "text/csv"}).content) > 100_000
