"""Drift, challengers, thresholds, schemas and counters, through HTTP."""

import io
from pathlib import Path

import jsonschema
import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx
from sklearn import metrics

from statserve.client import Client, StatserveError
from statserve.errors import Conflict
from statserve.insights.input_schema import input_schema
from statserve.insights.thresholds import thresholds
from statserve.models import archive
from statserve.models.predicting import Prediction
from statserve.operations import traffic
from statserve.operations.insights import drift
from tests.direct import as_table, fit, scores
from tests.servers import accepted, refusal, server


def houses(seed, n=400):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(500, 3000, n), rng.uniform(0, 80, n)
    town = rng.choice(["north", "south"], n)
    y = 0.1 * area + 0.02 * (age - 50) ** 2 + 20 * (town == "north") + rng.normal(0, 30, n)
    return pl.DataFrame({"area": area, "age": age, "town": town, "y": y})


def dear(rows):
    return rows.with_columns(y=pl.col("y") > 250)


@pytest.fixture
def client(api):
    with Client(api.url) as client:
        yield client


@pytest.mark.parametrize(
    ("method", "spec", "labelled"),
    [
        ({"kind": "ols"}, {"derived": {"root": "sqrt(area)"}}, lambda rows: rows),
        ({"kind": "ridge"}, {"transform": "log"}, lambda rows: rows.with_columns(pl.col("y") + 100)),
        ({"kind": "logistic"}, {}, dear),
        ({"kind": "knn", "k": 5}, {}, lambda rows: rows),
    ],
)
def test_drift_says_how_far_the_changed_column_moves_the_mean_prediction(method, spec, labelled):
    trained = houses(0)
    model = fit(labelled(trained), method, **spec)
    changed = trained.with_columns(pl.col("area") - 400)
    result = drift(model, as_table(changed))
    before, now = (np.reshape(scores(model, rows), (len(rows), -1))[:, -1].mean() for rows in (trained, changed))
    assert (result.mean_prediction_before, result.mean_prediction_now) == approx((before, now))
    area, *others = result.rows
    assert (area.drifted, [row.drifted for row in others]) == (True, [False, False])
    assert area.prediction_shift == approx(now - before, rel=0.1 if method["kind"] == "knn" else 1e-9)
    assert [row.prediction_shift for row in others] == approx([0, 0], abs=1e-9)


def test_rows_left_out_of_the_fit_for_gaps_are_no_drift_and_test_rows_are_no_reference():
    gappy = houses(0, 3000).with_columns(age=pl.when(pl.col("y") % 1 > 0.3).then("age"))
    model = fit(gappy, {"kind": "ols"}, missing="drop")
    assert not drift(model, as_table(gappy)).drifted
    model = fit(houses(0), {"kind": "ols"}, features=["area", "age", "town"], test={"where": "age > 60"})
    assert [row.drifted for row in drift(model, as_table(houses(0))).rows] == [False, True, False]


def test_drift_takes_what_predict_refuses(client):
    model = client.fit(houses(0), "y", "ols")
    broken = houses(1).with_columns(age=pl.lit(None, pl.Float64), town=pl.col("town").str.to_uppercase())
    area, age, town = model.drift(client.upload(broken))["rows"]
    assert (area["drifted"], age["drifted"], age["gaps_now"], age["distance"]) == (False, True, 1, None)
    assert (town["drifted"], town["new_level_share"], sorted(town["new_levels"])) == (True, 1, ["NORTH", "SOUTH"])
    assert model.drift(houses(1, 3))["notes"][0]["code"] == "few_rows"


def test_explanations_come_as_csv_with_kept_columns(api, client):
    model, rows = client.fit(houses(0), "y", "ols"), houses(1, 5).with_row_index("id")
    reply = api.post(f"/v1/models/{model.id}/explain?keep=id", content=rows.write_csv(), headers={"accept": "text/csv"})
    table = pl.read_csv(io.BytesIO(reply.content))
    assert table.columns == ["id", "prediction", "baseline", "area", "age", "town"]
    assert table.drop("id", "prediction").sum_horizontal().to_list() == approx(model.predict(rows))
    assert model.explain(rows)["contributions"]["area"] == approx(table["area"].to_list())
    assert "no value" in refusal(
        api.post(f"/v1/models/{model.id}/explain", json=[{"area": 1, "age": None, "town": "north"}])
    )


def test_stored_models_are_ranked_on_the_rows_that_all_can_score(api, client):
    trained = dear(houses(0))
    good = client.fit(trained, "y", "logistic", alias="incumbent")
    poor = client.fit(trained, "y", "logistic", features=["age"], positive=False)
    fresh = dear(houses(1)).with_columns(area=pl.when(pl.col("age") > 8).then("area"))
    job = api.job(
        api.submit({"models": [poor.id, "incumbent"], "dataset": client.upload(fresh).id}, "/v1/comparisons"), 60
    )
    best, other = job["result"]["rows"]

    rows = fresh.drop_nulls()
    replies = [model.probabilities(rows) for model in (poor, good)]
    truth = rows["y"].to_numpy()
    losses = [(np.array(reply["probabilities"])[:, reply["classes"].index(True)] - truth) ** 2 for reply in replies]
    gaps = losses[0] - losses[1]
    assert (best["model"], best["ref"], best["metric"], job["result"]["n"]) == (
        good.id,
        "incumbent",
        "brier",
        len(rows),
    )
    assert (best["error"], best["test"]["brier"]) == approx((losses[1].mean(),) * 2)
    assert (other["difference"], other["se"]["difference"]) == approx(
        (gaps.mean(), gaps.std(ddof=1) / len(rows) ** 0.5)
    )
    assert "incumbent" in api.get(job["links"]["plot"]).text
    assert good.id in api.get(job["links"]["csv"]).text
    assert all(ref in api.get(job["links"]["report"]).text for ref in ("incumbent", poor.id))


def test_models_of_different_targets_are_not_compared(api, client):
    dataset = client.upload(houses(0))
    price, age = (client.fit(dataset, target, "ols") for target in ("y", "age"))
    with pytest.raises(StatserveError, match="different_targets"):
        client.compare_models([price, age], dataset)
    codes = [note["code"] for note in client.compare_models([price, price], dataset, progress=False)["notes"]]
    assert codes == ["training_rows", "same_model"]
    twin = client.fit(dataset, "y", "ols")
    assert client.compare_models([price, twin], dataset, progress=False)["notes"][-1]["code"] == "no_clear_winner"
    assert "nope" in refusal(api.post("/v1/comparisons", json={"models": ["nope"], "dataset": dataset.id}), 404)
    assert "dataset" in refusal(api.post("/v1/comparisons", json={"models": [price.id]}))


def test_thresholds_are_those_of_all_the_test_rows():
    rows = dear(houses(0, 6000))
    model = fit(rows, {"kind": "logistic"}, test={"where": "row > 1000"}, costs={"true": {"false": 9}})
    result = thresholds(model)
    truth, probabilities = rows["y"].to_numpy()[1000:], scores(model, rows[1000:])[:, 1]
    for row in result.rows[1:-1:7]:
        called = probabilities >= row.threshold
        counts = [row.true_negatives, row.false_positives, row.false_negatives, row.true_positives]
        assert counts == metrics.confusion_matrix(truth, called).ravel().tolist()
        assert (row.precision, row.recall) == approx((truth[called].mean(), called[truth].mean()))
        assert row.cost == approx((9 * (truth & ~called) + (called & ~truth)).mean())
    assert result.best == approx(0.1, abs=0.06)
    assert [each.n for each in result.calibration] == [500] * 10
    assert result.calibration[-1].observed == approx(truth[np.argsort(probabilities)[-500:]].mean())


def test_thresholds_need_two_classes_and_held_out_rows(api, client):
    assert "none" in refusal(api.get("/v1/models/example-regression/thresholds"))
    with pytest.raises(StatserveError, match='"cv"'):
        client.fit(dear(houses(0)), "y", "logistic").thresholds()


def test_the_schema_accepts_just_the_rows_that_the_model_does(client):
    rows = houses(0).with_columns(
        age=pl.when(pl.col("age") > 8).then("age"), sold=pl.date(2020, 1, pl.col("y").cast(int) % 9 + 10)
    )
    model = client.fit(
        rows.with_columns(new=pl.col("area") > 900), "y", "ols", features=["area", "age", "town", "sold", "new"]
    )
    schema = model.schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    (example,) = schema["examples"]
    assert (example["sold"], schema["properties"]["sold"]["x-training-range"]) == (
        "2020-01-14",
        ["2020-01-10", "2020-01-18"],
    )
    assert "notes" not in model.answer([example])
    for change in [{}, {"age": None}, {"area": None}, {"town": "east"}, {"area": 1e6}, {"area": "big"}, {"other": 1}]:
        try:
            is_predicted = bool(model.predict([example | change]))
        except StatserveError:
            is_predicted = False
        assert jsonschema.Draft202012Validator(schema).is_valid(example | change) == is_predicted, change


def test_the_predict_key_explains_and_learns_no_training_value():
    with server(api_key="a" * 32, predict_key="p" * 32) as api, Client(api.url, "a" * 32) as admin:
        path = f"/v1/models/{admin.fit(houses(0), 'y', 'ols').id}"
        api.headers["authorization"] = f"Bearer {'p' * 32}"
        schema = accepted(api.get(f"{path}/schema"))
        assert schema["properties"] == {
            "area": {"type": "number"},
            "age": {"type": "number"},
            "town": {"type": "string"},
        }
        assert "north" not in refusal(api.post(f"{path}/explain", json=schema["examples"])) + str(schema)
        assert accepted(api.post(f"{path}/explain?unseen=average", json=schema["examples"]))["scale"] == "response"
        refused = [api.get(f"{path}/effects"), api.get(f"{path}/thresholds"), api.post(f"{path}/drift", json=[])]
        assert [reply.status_code for reply in refused] == [403] * 3


def test_each_alias_counts_its_rows_in_every_protocol(api, client):
    client.fit(houses(0), "y", "ols", alias="counted", unseen="average")
    usual = {"area": 900, "age": 5, "town": "north"}
    client.model("counted").predict([usual, usual | {"area": 1e6, "age": 1e6}, usual | {"age": None, "town": "east"}])
    accepted(api.post("/mlflow/counted/invocations", json={"dataframe_records": [usual | {"town": "west"}]}))
    samples = [
        sample for family in text_string_to_metric_families(api.get("/metrics").text) for sample in family.samples
    ]
    counts = {
        sample.labels.get("note"): sample.value
        for sample in samples
        if sample.labels.get("alias") == "counted" and sample.name.endswith("_total")
    }
    assert counts == {None: 4, "outside_training_range": 1, "imputed": 1, "unseen_levels": 2, "broken_redundancy": 0}


def test_the_labels_are_bounded(monkeypatch):
    monkeypatch.setattr(traffic, "_series", {})
    monkeypatch.setattr(traffic, "MOST_ALIASES", 2)
    for ref in ("a", "b", "c", "d", "m_0"):
        traffic.count_rows(ref, Prediction("m_0", np.zeros(1)))
    assert list(traffic._series) == ["a", "b", "(others)", ""]


def test_a_model_of_format_1_does_what_it_can_and_says_how_to_get_the_rest():
    model = archive.load(
        (Path(__file__).parents[1] / "storage/version-1/store/models/example-classes.zip").read_bytes()
    )
    assert not {"importance", "effects"} & set(model.plots)
    assert list(input_schema(model, with_training_values=True)["properties"]) == ["x1", "x2"]
    assert thresholds(model).rows[0].recall == 1
    with pytest.raises(Conflict, match="Fit it again"):
        drift(model, as_table({"x1": [0.0], "x2": [0.0]}))
