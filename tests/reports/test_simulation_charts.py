"""A simulation's pictures agree with its numbers, and survive ordinary edits."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from pytest import approx

from statserve.errors import NotFound
from statserve.reports.charts import Bars, Boundary, Line, Points, Rule
from statserve.reports.drawing import figure_of
from statserve.reports.job_charts import job_chart
from statserve.simulation.studies import STUDIES
from tests.direct import as_table, simulate

CURVE = {"kind": "function", "truth": "sin(3*x1)", "noise_sd": 0.3}


def drawn(spec, name="plot", table=None):
    spec = {"population": CURVE, "replicates": 10} | spec
    result = simulate(table, **spec)
    return job_chart(name, result, spec), result["rows"]


def study(name, **changes):
    return STUDIES[name].request | {"replicates": 5} | changes


def marks(panel, kind):
    return {mark.label: mark for mark in panel.marks if isinstance(mark, kind)}


def test_the_marked_point_is_the_best_of_its_sweep():
    chart, rows = drawn({"methods": [{"kind": "knn", "k": [40, 1, 10]}]})
    best = min(rows, key=lambda row: row["test_error"])
    (point,) = marks(chart.panels[0], Points).values()
    assert (point.x, point.y) == ([best["method"]["k"]], [best["test_error"]])


def test_every_fixed_method_is_drawn_and_the_winner_comes_first():
    losers = [{"kind": "ols"}, *({"kind": kind, "lambda": 5} for kind in ("ridge", "lasso")), {"kind": "subset"}]
    chart, rows = drawn({"methods": [{"kind": "knn", "k": [1, 60]}, *losers, {"kind": "ridge", "degree": 5}]})
    sweep, bars = chart.panels
    least = min(row["test_error"] for row in rows)
    assert len(bars.categories) == 6
    assert bars.categories[0].startswith("ridge, degree = 5, lambda tuned to about ")
    assert marks(bars, Bars)["test error"].lengths[0] == least
    assert [rule.at for rule in marks(sweep, Rule).values()] == [least]


def test_wild_settings_do_not_flatten_the_u():
    chart, rows = drawn(study("flexibility", n_train=25, replicates=100))
    assert max(row["test_error"] for row in rows) > 50
    for panel in chart.panels:
        bottom, top = panel.y_range
        assert -0.1 < bottom < 0
        assert 0.7 < top < 2
        assert all(y is None or y >= 0 for y in marks(panel, Line)["bias²"].y)
    assert "off the scale" in chart.footnote
    assert "within its error of 0" in chart.footnote


def test_chance_is_not_drawn_as_a_spike_of_bias():
    population = CURVE | {"truth": "abs(x1)", "noise_sd": 1}
    chart, rows = drawn(study("flexibility", population=population, n_train=25, replicates=200))
    assert max(row["bias2"] for row in rows) > 0.5
    assert max(filter(None, marks(chart.panels[1], Line)["bias²"].y)) == approx(1 / 12, abs=0.02)  # that of a line


def test_an_axis_says_which_way_flexibility_grows():
    chart, _ = drawn(study("flexibility"))
    assert [panel.x_label for panel in chart.panels] == ["k  (← more flexible)", "degree  (more flexible →)"]
    assert chart.subject == "y = sin(4*x1), inputs = 1, training rows = 80, noise sd = 0.4"


def test_a_lone_input_may_be_called_x():
    plain, numbered = (
        drawn({"population": CURVE | {"truth": f"sin(3*{name})"}, "methods": [{"kind": "ols"}]})[1]
        for name in ("x", "x1")
    )
    assert plain == numbered


def test_single_fits_differ_in_one_thing_only():
    population = CURVE | {"noise_sd": [0.1, 0.4, 1]}
    methods = [{"kind": "knn", "k": [1, 5, 40]}, {"kind": "ols"}]
    chart, _ = drawn({"population": population, "methods": methods, "pointwise": True}, "fits")
    assert [panel.title for panel in chart.panels] == [
        *(f"nearest neighbours, k = {k}, noise sd = 0.4" for k in (1, 5, 40)),
        *(f"least squares, noise sd = {sd}" for sd in (0.1, 0.4, 1)),
    ]


def test_a_penalty_of_zero_keeps_the_log_axis():
    chart, _ = drawn({"methods": [{"kind": "ridge", "lambda": [0, 0.1, 1, 10, 100]}]})
    (axes,) = figure_of(chart).axes
    steps = np.diff(axes.transData.transform([(x, 0) for x in (0, 0.1, 1, 10, 100)])[:, 0])
    assert steps[1:] == approx(steps[1])
    assert 0.5 < steps[0] / steps[1] < 1


def test_an_exact_fit_is_drawn_at_zero():
    exact = CURVE | {"truth": "2*x1", "noise_sd": 0}
    chart, _ = drawn({"population": exact, "methods": [{"kind": "ols", "degree": [1, 2, 3]}]})
    assert chart.panels[0].y_range[1] == 1
    assert "Every error is 0" in chart.footnote


def test_the_studies_draw_what_they_claim():
    chart, rows = drawn(study("curse_wide"))
    means = [row["pointwise"]["mean_prediction"][0] for row in rows]
    assert marks(chart.panels[1], Line)["mean prediction"].y == means
    assert marks(chart.panels[2], Line)["distance to the neighbours"].y == [row["neighbor_distance"] for row in rows]

    chart, rows = drawn(study("bayes_error"))
    assert sorted(marks(chart.panels[1], Bars)["bias"].lengths[1:]) == sorted(row["bias"] for row in rows[-2:])

    chart, rows = drawn(study("consistency", n_train=[30, 100]))
    assert chart.panels[-1].marks[0].y == [row["median_chosen"] for row in rows[1::2]]


def test_the_bayes_boundary_of_two_normals_is_halfway_between_them():
    population = {"kind": "mixture", "classes": {"a": {"means": [[0, 0]]}, "b": {"means": [[2, 0]]}}}
    chart, _ = drawn({"population": population, "methods": [{"kind": "ols"}]}, "boundary")
    assert marks(chart.panels[0], Boundary)
    lines = [each for each in figure_of(chart).axes[0].collections if hasattr(each, "allsegs")]
    assert np.concatenate([each.allsegs[0][0] for each in lines])[:, 0] == approx(1, abs=1e-3)
    with pytest.raises(NotFound, match="dimension 2"):
        drawn({"methods": [{"kind": "ols"}]}, "boundary")


def test_a_datasets_rows_are_not_called_the_truth():
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    population = {"kind": "dataset", "dataset": "ds_0", "target": "price"}
    spec = {"population": population, "methods": [{"kind": "ols"}], "pointwise": True}
    (panel,) = drawn(spec, "fits", as_table({"x": x, "price": x + noise}))[0].panels
    assert {mark.label for mark in panel.marks} == {"single fits", "mean fit", "observed rows"}
    assert panel.y_label == "price"


@pytest.mark.parametrize("name", ["probabilities", "curved_truth", "sparse_truth"])
def test_a_plot_has_a_slides_shape_and_nothing_is_cut_off(name):
    figure = figure_of(drawn(study(name, replicates=3, test={"n": 50}))[0])
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    width, height = figure.get_size_inches()
    content = figure.get_tightbbox(canvas.get_renderer())
    assert width / height == approx(16 / 9)
    assert min(content.x0, content.y0, width - content.x1, height - content.y1) >= 0
