"""`test.refit` gives the model of all the rows, with the features that were tested."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from tests.direct import codes, coefficients, fit, frame

OLS = {"kind": "ols"}
REFIT = {"dataset": "ds_1", "refit": True}
N = 60


def rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 2))
    return frame(X, np.exp(X[:, 0] + rng.normal(size=N)))


@pytest.mark.parametrize("ids", [pl.int_range(N) + 1, pl.lit(None, pl.Int64), pl.lit("none")], ids=str)
def test_a_column_that_was_no_feature_changes_nothing_whatever_the_test_rows_hold(ids):
    training = rows(0).with_columns(No=pl.int_range(N) + 1)
    model = fit(training, OLS, test_rows=rows(1).with_columns(No=ids), test=REFIT)
    assert model.info.features == ["x1", "x2"]
    assert coefficients(model) == approx(coefficients(fit(pl.concat([rows(0), rows(1)]), OLS)))


@pytest.mark.parametrize("spec", [{"weights": "shop"}, {"cv": {"column": "shop"}}], ids=str)
def test_test_rows_need_the_weights_and_groups_only_to_be_trained_on(spec):
    shop = pl.int_range(N) % 4 + 1
    training = rows(0).with_columns(shop=shop)
    assert fit(training, OLS, test_rows=rows(1), test={"dataset": "ds_1"}, **spec).info.metrics.test.n == N
    assert fit(training, OLS, test_rows=rows(1).with_columns(shop=shop), test=REFIT, **spec).info.n_train == 2 * N
    with pytest.raises(InvalidInput, match=r"test\.refit .* need the column 'shop'"):
        fit(training, OLS, test_rows=rows(1), test=REFIT, **spec)


def test_a_refusal_names_the_test_dataset_and_its_own_row():
    with pytest.raises(InvalidInput, match=r"In test\.dataset: Column 'y', row 1, holds 0"):
        fit(rows(0), OLS, test_rows=rows(1).with_columns(y=0.0), test=REFIT, transform="log")


def test_the_notes_are_those_of_the_final_fit():
    gappy = rows(1).with_columns(x1=pl.when(pl.int_range(N) % 2 == 0).then("x1"))
    model = fit(rows(0), OLS, test_rows=gappy, test=REFIT)
    assert "is_missing(x1)" in model.info.coefficients
    assert "imputed" in codes(model.info.notes)
