import numpy as np
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from tests.direct import answer, codes, coefficients, fit, prediction, read, scores

OLS = {"kind": "ols"}
LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [1.0, 3, 2, 5, 4, 9]}


def test_default_features_leave_out_what_would_mislead():
    lines = [f"{i},n{i},2024-01-{i + 1:02},{i % 3},{i % 2},{i * i % 7},{i % 5},{i + 1}" for i in range(30)]
    table = read("\n".join(["id,name,day,true_mean,train,x,skip,price", *lines]))
    derived = {"y": "log(price)", "leak": "price * x", "square": "x^2"}
    model = fit(table, OLS, derived=derived, test={"where": "train == 0"}, exclude=["SKIP"])
    assert model.info.features == ["x", "square"]
    assert model.info.inputs == {"x": "number"}
    said = " ".join(note.message for note in model.info.notes)
    assert all(f"'{name}'" in said for name in ("id", "name", "day", "true_mean", "train", "price", "leak"))


def test_missing_values_are_dropped_imputed_or_refused():
    rows = {
        "x": [1, None, 3, 8, 4],
        "colour": ["a", "a", None, "b", "b"],
        "unused": [None, 1, 1, 1, 1],
        "y": [1, 2, 4, 3, None],
    }
    assert fit(rows, OLS, features=["x"], missing="drop").info.n_train == 3
    imputed = fit(rows, {"kind": "ridge", "lambda": 1}, exclude=["unused"], missing="impute")
    filled = {"x": [1, 4, 3, 8], "colour": ["a", "a", "gap", "b"], "absent": [0, 1, 0, 0], "y": [1, 2, 4, 3]}
    assert scores(imputed, rows)[:4] == approx(scores(fit(filled, {"kind": "ridge", "lambda": 1}), filled))
    with pytest.raises(InvalidInput, match="'x', row 2"):
        fit(rows, OLS, missing="refuse")


def test_test_rows_take_no_part_until_the_refit():
    plain = fit(LINE, OLS, test={"where": "row > 4"})
    assert coefficients(plain) == approx([0, 1.1])
    assert plain.info.metrics.test.mse == approx((1.5**2 + 2.4**2) / 2)
    head, tail = ({name: values[part] for name, values in LINE.items()} for part in (slice(4), slice(4, 6)))
    for refitted in (
        fit(LINE, OLS, test={"where": "row > 4", "refit": True}),
        fit(head, OLS, test={"dataset": "ds_1", "refit": True}, test_rows=tail),
    ):
        assert refitted.info.metrics.test == plain.info.metrics.test
        assert coefficients(refitted) == approx(coefficients(fit(LINE, OLS)))


def test_a_held_out_fraction_is_stratified_and_leaves_every_class_in_training():
    rows = {"x": np.arange(101), "y": ["a"] * 80 + ["b"] * 20 + ["c"]}
    for seed in range(5):
        model = fit(rows, {"kind": "knn", "k": 1}, test={"fraction": 0.25, "seed": seed})
        assert np.sum(model.info.metrics.test.confusion, axis=1).tolist() == [20, 5, 0]


def test_unseen_levels_take_the_average_and_unseen_classes_count_as_errors():
    held_out = {"where": "row == 5"}
    model = fit({"colour": list("aaabc"), "y": [1, 1, 1, 5, 0]}, OLS, test=held_out)
    assert model.info.metrics.test.mse == approx(4)
    assert "unseen_levels" in codes(model.info.notes)
    test = fit({"x": [1, 2, 3, 4, 5], "y": list("aaabc")}, {"kind": "knn", "k": 1}, test=held_out).info.metrics.test
    assert (test.classes, test.confusion[2], test.error_rate) == (["a", "b", "c"], [0, 1, 0], 1)


def test_a_threshold_moves_the_decision():
    model = fit({"x": [0, 1, 2, 3], "y": [False, False, False, True]}, {"kind": "knn", "k": 4})
    assert [answer(model, {"x": [0]}, threshold=cut)["predictions"] for cut in (None, 0.25, 0.3)] == [
        [False],
        [True],
        [False],
    ]


@pytest.mark.parametrize(
    ("rows", "spec", "words"),
    [
        ({"x": [1.0, np.inf, 3], "y": [1, 2, 3]}, {}, "'x', row 2"),
        (LINE, {"derived": {"z": "log(x - 2)"}}, "row 1"),
        (LINE, {"derived": {"x": "1"}}, "name of its own"),
        (LINE, {"features": ["y"]}, "target"),
        (LINE, {"test": {"where": "row > 9"}}, "no test rows"),
        (LINE, {"cv": {"folds": 7}}, "6 training rows"),
        (LINE, {"cv": {"metric": "brier"}}, "mse"),
        (LINE, {"costs": {"7": {"1": 2}}}, "'7'"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"task": "regression"}, "category"),
        ({"y": [1, 2]}, {}, "No column"),
    ],
)
def test_refusals_name_the_cause(rows, spec, words):
    with pytest.raises(InvalidInput, match=words):
        fit(rows, OLS, **spec)


def with_gaps(incomplete):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 100))
    return {"x": [None] * incomplete + x[incomplete:].tolist(), "g": ["rare"] + ["a", "b", "c"] * 33, "y": y}


@pytest.mark.parametrize(("incomplete", "n_train"), [(5, 95), (6, 100)])
def test_few_incomplete_rows_are_left_out_and_more_imputed_and_either_way_all_are_predicted(incomplete, n_train):
    model = fit(with_gaps(incomplete), OLS)
    imputed = n_train == 100
    assert (model.info.n_train, model.info.gaps) == (n_train, ["x"])
    assert len(prediction(model, with_gaps(incomplete)).predictions) == 100
    assert ("is_missing(x)" in model.info.coefficients) == ("no_standard_errors" in codes(model.info.notes)) == imputed
    assert all((term.p_value is None) == imputed for term in model.summary.terms)


def test_the_positive_class_is_what_coefficients_and_the_threshold_are_about():
    rows = {"x": [0, 1, 2, 3, 4, 5], "y": ["paid", "paid", "default", "paid", "default", "default"]}
    usual, chosen = fit(rows, {"kind": "logistic"}), fit(rows, {"kind": "logistic"}, positive="default", threshold=0.2)
    assert (usual.info.positive, chosen.info.positive) == ("paid", "default")
    assert coefficients(chosen) == approx(-coefficients(usual))
    assert answer(chosen, {"x": [2]})["predictions"] == ["default"] != answer(usual, {"x": [2]})["predictions"]
    assert chosen.info.metrics.train.confusion == [[2, 1], [0, 3]]


def test_a_target_of_0_and_1_fitted_as_a_number_says_how_to_get_classes():
    assert codes(fit(LINE | {"y": [0, 1, 0, 1, 1, 0]}, OLS).info.notes) == ["binary_target"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"weights": "w"}, "'w', row 2, holds -1"),
        ({"weights": "gaps"}, "'gaps', row 3, has no value"),
        ({"transform": "log", "target": "w"}, "'w', row 1, holds 0"),
        ({"positive": 7, "derived": {"up": "y > 3"}, "target": "up"}, "class '7'"),
        ({"threshold": 0.5}, "two classes"),
    ],
)
def test_unusable_weights_targets_and_classes_are_named(spec, words):
    with pytest.raises(InvalidInput, match=words):
        fit(LINE | {"w": [0, -1, 1, 1, 1, 1], "gaps": [1, 1, None, 1, 1, 1]}, OLS, features=["x"], **spec)


def test_test_rows_are_scored_a_block_at_a_time(monkeypatch):
    rng = np.random.default_rng(0)
    train, test = (
        {"x": rng.normal(size=n), "g": rng.choice(list(levels), n), "y": rng.normal(size=n)}
        for n, levels in [(50, "ab"), (99, "abc")]
    )
    test["y"] = [None if i % 7 == 0 else value for i, value in enumerate(test["y"])]
    at_once = fit(train, OLS, test={"dataset": "ds_1"}, test_rows=test).info
    monkeypatch.setattr("statserve.models.labelled.BLOCK_NUMBERS", 20)
    in_blocks = fit(train, OLS, test={"dataset": "ds_1"}, test_rows=test).info
    assert (in_blocks.metrics.test.mse, in_blocks.notes) == (approx(at_once.metrics.test.mse), at_once.notes)
    assert (at_once.metrics.test.n, codes(at_once.notes)) == (84, ["dropped_rows", "unseen_levels"])


def test_the_binomial_family_refuses_a_target_of_more_than_two_values():
    with pytest.raises(InvalidInput, match="binomial is for two classes, and 'y' has 3"):
        fit({"x": [1, 2, 3, 4, 5, 6], "y": [0.0, 0.5, 1, 0, 0.5, 1]}, {"kind": "glm"}, family="binomial")


def test_a_date_that_lacks_its_quotes_is_refused_as_a_date():
    rows = read("day,x,y\n2024-01-01,1,1\n2024-02-01,2,2\n")
    with pytest.raises(InvalidInput, match="compares a date with a number"):
        fit(rows, {"kind": "ols"}, test={"where": "day > 2024-01-15"})
