import orjson
from pytest import approx

from statserve.simulation.results import SimulationResult
from tests.direct import simulate

CURVE = {"kind": "function", "truth": "sin(3*x1)"}


def test_a_term_that_does_not_apply_is_absent_and_an_undefined_one_is_null():
    (row,) = simulate(population=CURVE, methods=[{"kind": "ols"}], replicates=2)["rows"]
    figures = ["bias2", "variance", "noise", "test_error", "train_error"]
    assert list(row) == ["method", "dimension", "n_train", "noise_sd", *figures, "se"]
    assert list(row["se"]) == figures
    assert row["se"]["variance"] is None


def test_a_stored_result_reads_back_as_it_was_written():
    population = {"kind": "binary", "probability": "x1^2"}
    result = simulate(population=population, methods=[{"kind": "knn"}], replicates=3, test={"n": 4}, pointwise=True)
    stored = orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY)
    typed = SimulationResult.model_validate_json(stored)
    assert typed.rows[0].pointwise.fits.shape == (3, 4, 2)
    assert orjson.loads(typed.model_dump_json()) == orjson.loads(stored)


def test_rounding_is_not_reported_as_error_and_a_small_truth_still_is():
    def error(truth):
        population = CURVE | {"truth": truth, "noise_sd": 0}
        return simulate(population=population, methods=[{"kind": "ols"}], replicates=5)["rows"][0]["test_error"]

    assert error("2*x1") == error("1e9*x1") == 0
    assert error("1e-20*x1^2") == approx(1e-40 * error("x1^2"), rel=1e-6, abs=0)


def test_a_negative_squared_bias_is_explained():
    result = simulate(population=CURVE, n_train=15, methods=[{"kind": "ols", "degree": [3, 7, 8, 9]}], replicates=20)
    assert min(row["bias2"] for row in result["rows"]) < -0.1
    assert [note["code"] for note in result["notes"]] == ["negative_bias_estimate"]


def test_the_schema_of_a_reply_names_the_terms():
    row = SimulationResult.model_json_schema(mode="serialization")["$defs"]["SimulationRow"]
    assert {"bias2", "bayes_error", "se", "pointwise"} <= set(row["properties"])
    assert "bias2" not in row["required"]
