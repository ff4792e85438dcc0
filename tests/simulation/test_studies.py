"""The conclusion of each study in Swagger UI and in docs/studies.md."""

import numpy as np
import pytest
from pytest import approx

from statserve.simulation.studies import STUDIES


@pytest.fixture
def study(api):
    def figures(name):
        rows = api.result(api.submit(STUDIES[name].request))["rows"]
        return lambda figure, kind=None, **setting: np.array(
            [
                row[figure]
                for row in rows
                if kind in (None, row["method"]["kind"]) and setting.items() <= row["method"].items()
            ]
        )

    return figures


def test_1_training_error_falls_while_test_error_is_u_shaped(study):
    figures = study("flexibility")
    for kind, order in (("knn", -1), ("ols", 1)):
        train, test = figures("train_error", kind)[::order], figures("test_error", kind)[::order]
        assert (np.diff(train) < 0).all()
        assert 0 < test.argmin() < len(test) - 1
        assert test.min() > 0.4**2


@pytest.mark.parametrize("name", ["curse_wide", "curse_narrow"])
def test_2_the_nearest_neighbour_drifts_away_and_bias_takes_over(study, name):
    figures = study(name)
    means = [points["mean_prediction"][0] for points in figures("pointwise")]
    assert (np.diff(means) < 0).all()
    assert means[0] > 0.99 > 0.5 > means[-1]
    assert figures("bias2")[-1] > 10 * figures("variance")[-1]


def test_3_least_squares_wins_on_a_line_and_knn_on_a_curve_in_few_dimensions(study):
    line, curve = study("linear_truth"), study("curved_truth")
    assert (line("test_error", "ols") < line("test_error", "knn")).all()
    ratios = curve("test_error", "knn") / curve("test_error", "ols")
    assert ratios[0] < 0.3
    assert (ratios[-2:] > 1.2).all()


def test_4_knn_is_consistent_only_if_k_grows(study):
    figures = study("consistency")
    excess = figures("test_error", k=None) - 0.25
    assert (np.diff(excess) < 0).all()
    assert excess[-1] < 0.02
    assert figures("test_error", k=1)[-1] == approx(2 * 0.25, rel=0.05)


def test_5_selection_wins_on_a_sparse_truth_and_ridge_on_a_dense_one(study):
    ols, ridge, lasso, subset, pcr, pls = study("sparse_truth")("test_error")
    assert subset < lasso < min(ols, ridge, pcr, pls)
    ols, ridge, lasso, subset, pcr, pls = study("dense_truth")("test_error")
    assert max(ridge, pcr, pls) < lasso < ols
    assert lasso < subset
    assert ols < subset


def test_6_knn_nears_the_bayes_error_and_linear_rules_do_not(study):
    figures = study("bayes_error")
    bayes = figures("bayes_error")[0]
    assert bayes < figures("test_error", "knn").min() < bayes + 0.04
    assert min(figures("bias", "ols")[0], figures("bias", "logistic")[0]) > 0.15


def test_7_dimension_hurts_probabilities_but_leaves_the_usual_decision_right(study):
    figures = study("probabilities")
    assert np.ptp(figures("bayes_error")) == 0
    assert figures("probability_mse")[-1] > 80 * figures("probability_mse")[0]
    assert figures("test_error")[-1] < 2.2 * figures("test_error")[0]
    assert figures("bias").max() < 0.005


def test_8_on_a_dataset_k_trades_variance_for_bias(study):
    figures = study("dataset")
    assert (np.diff(figures("variance", "knn")) < 0).all()
    assert figures("bias2_plus_noise", "knn").argmax() == 6
    assert 0 < figures("test_error", "knn").argmin() < 6
    assert figures("bias2_plus_noise") + figures("variance") == approx(figures("test_error"))
