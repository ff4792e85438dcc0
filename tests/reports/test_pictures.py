from xml.etree import ElementTree

import numpy as np
import pytest

from statserve.reports import model_charts
from statserve.reports.charts import Line
from tests.direct import fit, frame
from tests.servers import accepted, refusal

NAME = "$\\frac{ <script>alert(1)</script> \x01 $"
CURVE = {"kind": "function", "truth": "sin(3*x1)", "dimension": 1}


def texts(reply):
    assert reply.headers["content-type"] == "image/svg+xml", reply.text
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert reply.headers["x-content-type-options"] == "nosniff"
    return " ".join(ElementTree.fromstring(reply.content).itertext())


@pytest.mark.parametrize(
    ("features", "classes", "plots"),
    [
        (1, 0, {"fit", "cv", "path", "residuals"}),
        (2, 0, {"fit", "cv", "path", "residuals"}),
        (1, 2, {"fit", "cv", "path", "roc", "calibration"}),
        (2, 3, {"boundary", "cv", "path", "roc", "calibration"}),
    ],
)
def test_every_linked_picture_draws_and_users_names_stay_text(api, features, classes, plots):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60))
    y = [f"{NAME}{k}" for k in np.digitize(a + noise, [-0.5, 0.5][: classes - 1])] if classes else (a + noise).tolist()
    dataset = api.upload({NAME: a.tolist(), "_b": b.tolist(), "y": y}, name=NAME)
    links = api.fit(dataset, {"kind": "ridge"}, features=[NAME, "_b"][:features])["links"]
    report = api.get(links.pop("report")).text
    plots |= {"importance", "effects"}
    assert set(links) == plots
    assert (report.count("<img"), "<script" in report, "&lt;script" in report) == (len(plots), False, True)
    assert "$\\frac{" in texts(api.get(links["path"]))
    assert api.get(links["cv"].replace(".svg", ".png")).content.startswith(b"\x89PNG")


def test_a_picture_that_does_not_apply_says_which_do(api):
    assert "'residuals'" in refusal(api.get("/v1/models/example-regression/plots/roc.svg"), 404)


@pytest.mark.parametrize(
    ("path", "spec", "words"),
    [
        (
            "simulations",
            {"population": CURVE, "methods": [{"kind": "knn", "k": [1, 9]}, {"kind": "ols"}]},
            "test error of least squares",
        ),
        (
            "simulations",
            {"population": CURVE, "n_train": [20, 40], "methods": [{"kind": "ols"}, {"kind": "ridge"}]},
            "all methods",
        ),
        (
            "simulations",
            {"population": {"kind": "binary", "probability": "x1^2"}, "methods": [{"kind": "ols"}], "pointwise": True},
            "Bayes error",
        ),
        (
            "comparisons",
            {"dataset": "example-classes", "target": "y", "methods": [{"kind": "knn"}, {"kind": "ols"}]},
            "1. nearest neighbours",
        ),
    ],
)
def test_jobs_draw_what_was_swept(api, path, spec, words):
    job = api.job(api.submit(spec | ({"replicates": 5} if "population" in spec else {}), f"/v1/{path}"), wait=60)
    assert words in texts(api.get(job["links"]["plot"]))
    assert (
        api.get(job["links"]["report"]).text.count("<img") == 1 + ("fits" in job["links"]) == 1 + ("pointwise" in spec)
    )
    assert accepted(api.get("/v1/jobs?limit=1"))["items"][0]["id"] == job["id"]


def test_the_marked_points_are_the_right_ones():
    X = np.random.default_rng(0).normal(size=(80, 3))
    model = fit(frame(X[:, :2], X[:, 0] + X[:, 2] > 0), {"kind": "knn"}, cv={"rule": "1se"})
    assert model_charts.model_chart(model, "cv").panels[0].marks[2].x == [model.info.method["k"]]
    curve = [mark for mark in model_charts.model_chart(model, "roc").panels[0].marks if isinstance(mark, Line)][1]
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(model.info.metrics.cv.auc)
