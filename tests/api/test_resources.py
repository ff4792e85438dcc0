import io
import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.servers import accepted, arrow, refusal

OLS = {"kind": "ols"}
PLANE = {"a": [0, 1, 0, 1, 2], "colour": ["red", "red", "blue", "blue", "red"], "y": [10, 12, 0, 2, 14]}


@pytest.fixture(scope="module")
def plane(api):
    return api.fit(api.upload(PLANE), OLS)["id"]


def test_a_dataset_describes_itself_pages_and_is_outlived_by_its_models(api):
    file = ("sales.csv", "größe;ok;y\n1,5;T;1\n2,5;F;2\n;T;4\n".encode("cp1252"))
    dataset = accepted(api.post("/v1/datasets", files={"file": file}))
    path, (size, ok, _) = f"/v1/datasets/{dataset['id']}", dataset["columns"]
    assert (dataset["name"], size["name"], size["missing"], size["mean"], size["sd"]) == (
        "sales.csv",
        "größe",
        1,
        2,
        approx(0.5**0.5),
    )
    assert (ok["type"], ok["levels"]) == ("boolean", [False, True])
    assert accepted(api.get(path)) == dataset
    assert accepted(api.get(f"{path}/rows?offset=2&limit=5"))["rows"] == [{"größe": None, "ok": True, "y": 4}]
    parquet = api.get(f"{path}/rows", headers={"accept": "text/csv;q=0.5, application/vnd.apache.parquet"})
    assert pl.read_parquet(io.BytesIO(parquet.content))["y"].to_list() == [1, 2, 4]
    model = api.fit(dataset["id"], OLS, features=["größe"])
    assert api.delete(path).status_code == 204
    assert dataset["id"] in refusal(api.get(path), 404)
    assert api.predict(model["id"], [{"GRÖSSE": 3.5}])["predictions"] == approx([3])


def test_lists_page_from_the_newest(api):
    made = [api.upload(PLANE) for _ in range(3)]
    first = accepted(api.get("/v1/datasets?limit=2"))
    rest = accepted(api.get("/v1/datasets", params={"cursor": first["next"], "limit": 10_000}))
    assert [item["id"] for item in first["items"] + rest["items"]][:3] == made[::-1]
    assert rest["next"] is None


def test_a_sample_reports_the_seed_that_repeats_it(api):
    spec = {"population": {"kind": "binary", "probability": "x1^2"}, "n": 5, "truth": True}
    first, second = (accepted(api.post("/v1/datasets/sample", json=spec)) for _ in range(2))
    again = accepted(api.post("/v1/datasets/sample", json=spec | {"seed": first["seed"]}))
    assert first["columns"] == again["columns"] != second["columns"]
    assert [column["name"] for column in first["columns"]] == ["x1", "y", "true_0", "true_1"]


@pytest.mark.parametrize(
    "body",
    [
        b'[{"colour": "red", "a": 3}]',
        b'{"rows": [{"A": "3", "colour": " red", "other": null}]}',
        b'{"columns": ["colour", "a"], "data": [["red", 3]]}',
        b'{"colour": "red", "a": 3}',
        b"colour;a\nred;3,0\n",
        arrow({"a": [3], "colour": ["red"]}),
    ],
    ids=range(6),
)
def test_every_form_of_rows_predicts_the_same(api, plane, body):
    for sent in ({"content": body}, {"files": {"file": body}}):
        assert accepted(api.post(f"/v1/models/{plane}/predict", **sent))["predictions"] == approx([16])


def test_predictions_come_back_as_asked_with_the_kept_columns(api, plane):
    rows, path = b"ref,a,colour\n=cmd,3,red\n007,0,green\n", f"/v1/models/{plane}/predict?keep=ref&unseen=average"
    reply = accepted(api.post(path, content=rows))
    assert (reply["keep"], reply["predictions"]) == ({"ref": ["=cmd", "007"]}, approx([16, 6]))
    assert api.post(path, content=rows, headers={"accept": "text/csv"}).text.startswith("ref,prediction\n'=cmd,1")
    streamed = api.post(
        path + "&interval=confidence", content=rows, headers={"accept": "application/vnd.apache.arrow.stream"}
    )
    assert pl.read_ipc_stream(streamed.content).columns == ["ref", "prediction", "lower", "upper"]


def test_kept_columns_are_copied_as_they_were_written(api, plane):
    rows = b"id,code,day,a,colour\n1,1.10,01/02/2024,3,red\n2,1.1,T,0,red\n"
    reply = accepted(api.post(f"/v1/models/{plane}/predict?keep=id,code,day", content=rows))
    assert reply["keep"] == {"id": [1, 2], "code": ["1.10", "1.1"], "day": ["01/02/2024", "T"]}
    everything = accepted(api.post(f"/v1/models/{plane}/predict?keep=*", content=rows))["keep"]
    assert everything == reply["keep"] | {"a": [3, 0], "colour": ["red", "red"]}


def test_a_large_body_gives_every_prediction_in_order(api, plane):
    rows = [{"a": i, "colour": "blue"} for i in range(250_000)]
    assert api.predict(plane, rows)["predictions"][::9999] == approx(list(range(0, 500_000, 19_998)), abs=1e-6)


@pytest.mark.parametrize(
    ("tail", "body", "words"),
    [
        ("predict", '[{"a": 1, "colour": "red"}, {"a": null, "colour": "red"}]', "'a', row 2"),
        ("predict", '[{"a": 1e999, "colour": "red"}]', "'a', row 1"),
        ("predict", '[{"a": "many", "colour": "red"}]', "'many'"),
        ("predict?level=2", "[]", "level"),
        ("predict?threshold=0.3", '[{"a": 1, "colour": "red"}]', "two classes"),
        ("probabilities", '[{"a": 1, "colour": "red"}]', "regression"),
        ("neighbors", '[{"a": 1, "colour": "red"}]', "knn"),
        ("evaluate", '[{"a": 1, "colour": "red"}]', "'y'"),
    ],
)
def test_unusable_rows_are_named(api, plane, tail, body, words):
    assert words in refusal(api.post(f"/v1/models/{plane}/{tail}", content=body))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"method": {"kind": "ridge", "lambda": [1, -1]}}, "method.lambda[1]: "),
        ({"method": {"kind": "ridge", "lambda": float("nan")}}, "method.lambda: "),
        ({"method": {"kind": "ridge", "lambda": 1, "df": 2}}, "at most one of lambda, df, bound"),
        ({"method": {"kind": "forest"}}, "'lasso'"),
        ({"method": OLS, "feature": []}, "feature is not a known field"),
        ({"method": OLS, "target": "\ud800"}, "target"),
        ({"method": OLS, "alias": "m_1"}, "alias"),
    ],
)
def test_a_bad_specification_is_named_and_changes_nothing(api, spec, words):
    before = accepted(api.get("/v1/models?limit=1"))
    assert words in refusal(
        api.post("/v1/models", content=json.dumps({"dataset": "example-regression", "target": "y"} | spec))
    )
    assert accepted(api.get("/v1/models?limit=1")) == before


def test_unknown_paths_and_methods_are_problems_too(api):
    assert refusal(api.get("/v1/nothing"), 404)
    assert refusal(api.put("/v1/models"), 405)


def test_the_path_holds_the_chosen_fit(api):
    model = api.fit("example-regression", {"kind": "lasso"})
    rows = accepted(api.get(f"/v1/models/{model['id']}/path"))["rows"]
    (chosen,) = [row for row in rows if row["chosen"]]
    assert (chosen["lambda"], chosen["coefficients"]) == (model["method"]["lambda"], model["coefficients"])
    assert chosen["cv_error"] == min(row["cv_error"] for row in rows) == approx(model["metrics"]["cv"]["mse"])
    assert not any(rows[0]["coefficients"].values())


def test_neighbors_point_at_the_dataset_s_rows(api):
    model = api.fit(
        api.upload({"x": [None, 0, 2, 4], "y": [9, 1, 2, 3]}),
        {"kind": "knn", "k": 2, "standardize": False},
        missing="drop",
    )
    (found,) = api.predict(model["id"], [{"x": 2}], "neighbors")["neighbors"]
    assert sorted((each["row"], each["distance"], each["weight"]) for each in found) == [
        (1, 2, 0.25),
        (2, 0, 0.5),
        (3, 2, 0.25),
    ]


def test_a_fit_can_be_a_job_that_moves_its_alias(api):
    spec, later = (
        {"dataset": "example-regression", "target": "y", "method": OLS, "alias": "later"},
        {"prefer": "respond-async"},
    )
    assert api.result(api.submit(spec, "/v1/models", headers=later)) == accepted(api.get("/v1/models/later"))
    assert "nope" in refusal(api.post("/v1/models", json=spec | {"target": "nope"}, headers=later))


def test_an_alias_guards_its_callers_and_rolls_back(api):
    dataset = api.upload(PLANE)
    first, second, third = (api.fit(dataset, OLS, features=["a"], alias="guarded")["id"] for _ in range(3))
    wider = api.fit(dataset, OLS)["id"]
    assert "'colour'" in refusal(api.put("/v1/aliases/guarded", json={"model": wider}), 409)
    before = accepted(api.get("/v1/models?limit=1"))
    spec = {
        "dataset": dataset,
        "target": "y",
        "method": OLS,
        "features": ["a"],
        "task": "classification",
        "alias": "guarded",
    }
    assert "classification" in refusal(api.post("/v1/models", json=spec), 409)
    assert accepted(api.get("/v1/models?limit=1")) == before
    assert "guarded" in refusal(api.delete(f"/v1/models/{third}"), 409)
    assert api.delete(f"/v1/models/{second}").status_code == 204
    assert accepted(api.post("/v1/aliases/guarded/rollback", json={"from": third}))["model"] == first
    assert first in refusal(api.post("/v1/aliases/guarded/rollback", json={"from": third}), 409)
    history = accepted(api.put("/v1/aliases/guarded", json={"model": wider, "force": True}))["history"]
    assert [move["model"] for move in history] == [wider, first]
    reordered = api.fit(dataset, OLS, features=["colour", "a"])["id"]
    assert "order" in refusal(api.put("/v1/aliases/guarded", json={"model": reordered}), 409)
    assert api.delete("/v1/aliases/guarded").status_code == 204
    assert refusal(api.post("/v1/models/guarded/predict", json=[{"a": 1}]), 404)


def test_an_alias_keeps_its_target_and_every_level_that_callers_send(api):
    rows = {"shop": list("aabbcc"), "y": [1, 2, 3, 4, 5, 7], "z": [1, 0, 2, 0, 3, 0]}
    dataset = api.upload(rows)
    assert api.fit(dataset, OLS, features=["shop"], alias="shops")["levels"] == {"shop": ["a", "b", "c"]}
    other = api.fit(dataset, OLS, "z", features=["shop"])["id"]
    assert "'z', not 'y'" in refusal(api.put("/v1/aliases/shops", json={"model": other}), 409)
    fewer = api.fit(api.upload(rows | {"shop": list("aabbdd")}), OLS, features=["shop"])["id"]
    assert "'c' in 'shop'" in refusal(api.put("/v1/aliases/shops", json={"model": fewer}), 409)
    assert api.fit(api.upload(rows | {"shop": list("aabcdd")}), OLS, features=["shop"], alias="shops")
    plain = api.fit(dataset, OLS, features=["shop"])["id"]
    api.fit(dataset, OLS, features=["shop"], missing="impute", alias="gaps")
    assert "missing values" in refusal(api.put("/v1/aliases/gaps", json={"model": plain}), 409)
    api.fit(dataset, OLS, features=["first"], derived={"first": "shop == 'a'"}, alias="any-shop")
    assert "new levels" in refusal(api.put("/v1/aliases/any-shop", json={"model": plain}), 409)


@pytest.mark.parametrize("verb", ["predict", "probabilities", "evaluate", "neighbors"])
def test_a_misspelt_option_is_refused(api, verb):
    reply = api.post(f"/v1/models/example-classes/{verb}?treshold=0.9", json=[{"x1": 0, "x2": 0, "y": "a"}])
    assert "treshold" in refusal(reply)


def test_text_sent_for_a_number_is_read_as_in_a_file(api, plane):
    def answer(a, **options):
        return api.predict(plane, [{"a": a, "colour": "red"}], **options)["predictions"]

    assert answer("1.5") == answer("1,5") == answer("1,500", decimal=",") == approx(answer(1.5))
    assert "decimal" in refusal(api.post(f"/v1/models/{plane}/predict", json=[{"a": "1,500", "colour": "red"}]))


def test_a_derived_column_that_nothing_uses_is_noted(api):
    derived = {"square": "x1^2", "cube": "square * x1", "idle": "x2^2"}
    notes = api.fit("example-regression", OLS, features=["cube"], derived=derived)["notes"]
    (note,) = (note for note in notes if note["code"] == "left_out")
    assert "not listed: 'idle'." in note["message"]


def test_a_method_given_by_name_alone_is_shown_its_form(api):
    refusal = api.post("/v1/models", json={"dataset": "example-regression", "target": "y", "method": "lasso"})
    assert refusal.json()["detail"] == 'method should be an object, as in {"kind": "lasso"}.'


def test_intervals_say_when_errors_grow_with_the_prediction(api):
    x, noise = np.linspace(1, 10, 300), np.random.default_rng(0).normal(size=300)
    even, fanning = (api.fit(api.upload({"x": x.tolist(), "y": (3 * x + noise * sd).tolist()}), OLS) for sd in (1, x))
    assert "notes" not in api.predict(even["id"], [{"x": 1}], interval="prediction")
    (note,) = api.predict(fanning["id"], [{"x": 1}], interval="prediction")["notes"]
    assert note["code"] == "uneven_errors"
    assert "Conformal intervals do." in note["message"]
