import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from statserve.numerics.neighbors.index import Neighbors
from tests.direct import generators


def by_definition(X, scales, row_weights, query, k, manhattan, by_distance):
    """Each row's weight in one prediction."""
    gaps = np.abs(X - query) * scales
    distances = gaps.sum(axis=1) if manhattan else np.sqrt((gaps**2).sum(axis=1))
    edge = np.sort(distances)[k - 1]
    tied = np.abs(distances - edge) <= 1e-12 * edge
    nearer = (distances < edge) & ~tied
    shares = nearer + tied * (k - nearer.sum()) / tied.sum()
    if by_distance:
        shares = (distances == 0) * 1.0 if (distances == 0).any() else shares / distances
    shares = shares if row_weights is None else shares * row_weights
    return shares / shares.sum()


@settings(max_examples=150)
@given(
    generators,
    st.sampled_from([1, 5, 70, 700, 3000]),
    st.sampled_from([1, 3, 9, 25]),
    st.sampled_from(["normal", "grid", "offset", "outlier", "clusters"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 3]),
)
def test_votes_follow_the_definition(rng, n, p, shape, manhattan, by_distance, n_classes):
    rows = rng.normal(size=(n + 20, p))
    rows = {
        "grid": np.sign(rows),
        "offset": rows + 1e12,
        "outlier": rows * np.where(np.arange(n + 20) % 97, 1, 1e25)[:, np.newaxis],
        "clusters": rows * 1e-4 + 1e4 * rng.integers(2, size=(n + 20, 1)),
    }.get(shape, rows)
    X, queries = rows[:n], np.vstack([rows[n:], rows[:2]])
    y = rng.integers(3, size=n).astype(float)
    Y = np.eye(3)[y.astype(int)] if n_classes else y[:, np.newaxis]
    row_weights = rng.uniform(0.1, 3, n) if rng.random() < 0.5 else None
    scales = np.ones(p) if shape == "grid" else rng.uniform(0.1, 3, p)
    ks = np.unique(rng.integers(1, min(n, 200) + 1, 3))[::-1].copy()
    neighbors = Neighbors(X, y, n_classes, scales, row_weights, manhattan=manhattan)
    expected = np.array(
        [[by_definition(X, scales, row_weights, query, k, manhattan, by_distance) for k in ks] for query in queries]
    )
    assert neighbors.votes(queries, ks, by_distance=by_distance)[0] == approx(expected @ Y)
    behind, _, shares = neighbors.behind(queries[0], int(ks[0]), by_distance=by_distance)
    assert np.bincount(behind, shares, n) == approx(expected[0, 0])
