"""A model's pictures agree with its numbers."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx

from statserve.errors import InvalidInput
from statserve.reports.charts import Line, Points, Rule
from statserve.reports.model_charts import model_chart
from tests.direct import fit, frame


def test_curves_use_all_scored_rows_and_name_the_positive_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 2))
    y = np.where(X[:, 0] + rng.logistic(size=9000) > 3.5, "late", "paid")
    model = fit(frame(X, y), {"kind": "logistic"}, cv={}, positive="late")
    roc, calibration = model_chart(model, "roc"), model_chart(model, "calibration")
    curve = roc.panels[0].marks[1]
    assert np.trapezoid(curve.y, curve.x) == approx(model.info.metrics.cv.auc, abs=1e-3)
    assert curve.label == f"late (AUC {model.info.metrics.cv.auc:.3f})"
    assert "9,000 cross-validated rows, with y = late as positive" in calibration.title
    assert "a bin of 900 rows" in calibration.footnote
    assert np.mean(calibration.panels[0].marks[1].y) == approx((y == "late").mean())


@pytest.mark.parametrize(("kind", "axis"), [("ridge", "df"), ("lasso", "fraction"), ("lasso", "df")])
def test_a_path_is_drawn_against_another_measure(kind, axis):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    model = fit(frame(X, X[:, 0] + rng.normal(size=60)), {"kind": kind})
    (panel,) = model_chart(model, "path", axis).panels
    (chosen,) = [mark for mark in panel.marks if isinstance(mark, Rule)]
    x = next(mark for mark in panel.marks if isinstance(mark, Line)).x
    expected = model.info.method.get(axis, np.count_nonzero(list(model.info.coefficients.values())))
    assert (panel.x_label, panel.log_x, chosen.at) == (axis, False, approx(expected))
    assert (x[0], x[-1]) == approx((0, 5 if axis == "df" else 1), abs=0.1)
    assert model_chart(model, "cv", axis).panels[0].marks[1].x == approx([expected])
    with pytest.raises(InvalidInput, match="'lambda', 'df'"):
        model_chart(model, "path", "k")


def test_rounding_is_not_drawn_as_error():
    x = np.linspace(0.1, 3, 40)[:, np.newaxis]
    model = fit(frame(x, 0.3 * x[:, 0] + 0.7), {"kind": "ols", "degree": [1, 2, 3]})
    (points,) = [mark for mark in model_chart(model, "residuals").panels[0].marks if isinstance(mark, Points)]
    assert not points.y.any()
    assert not model_chart(model, "cv").panels[0].marks[0].y.any()


def test_a_boundary_among_many_classes_takes_little_memory():
    X = np.random.default_rng(0).normal(size=(900, 2))
    model = fit(frame(X, np.arange(900) % 300), {"kind": "ols"}, task="classification")
    tracemalloc.start()
    model_chart(model, "boundary")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # the grid's probabilities alone would take 130 MB
