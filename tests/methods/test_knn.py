import numpy as np
import pytest
from pytest import approx

from statserve.methods.knn import Knn
from statserve.numerics.design import DesignMatrix
from statserve.numerics.glm.families import default_family
from statserve.preprocessing.columns import DesignColumns, Term
from statserve.preprocessing.design import Design
from tests.direct import fit
from tests.methods.tables import sales


@pytest.mark.parametrize("shape", ["normal", "grid", "outlier", "nearly constant"])
@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("options", [{}, {"weighting": "distance"}, {"metric": "manhattan", "standardize": False}])
def test_leaving_one_out_in_one_search_equals_refitting(shape, n_classes, options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(70, 3)), rng.integers(3, size=70).astype(float)
    X = {"grid": np.sign(X), "nearly constant": X * [1, 1, 0]}.get(shape, X)
    X[0, 2] = {"outlier": 1e12, "nearly constant": 1}.get(shape, X[0, 2])
    columns = DesignColumns([Term(name, "number", [j], [name]) for j, name in enumerate("abc")])
    design = Design(DesignMatrix.of(X), y, default_family(n_classes), columns, rng.uniform(1, 3, 70))
    method, grid = Knn(kind="knn", **options), np.array([69.0, 12, 3, 1])
    refitted = [
        method.fit(design.part(np.delete(np.arange(70), i)), grid).predict(design.X.take(slice(i, i + 1)))
        for i in range(70)
    ]
    assert method.leave_one_out(design, grid).values == approx(np.concatenate([each.values for each in refitted]))


def test_a_category_adds_as_much_to_squared_distances_as_a_number():
    path = fit(sales(), {"kind": "knn", "k": 3}, target="gaussian", features=["a", "shop"]).pipeline.path
    squares = ((path.X[:, None] - path.X) * path.inverse_scales) ** 2
    assert (squares[..., 0].mean(), squares[..., 1:].sum(axis=2).mean()) == approx((2, 2))
