import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statserve.numerics.design import DesignMatrix
from statserve.numerics.linear.correlations import RoughCorrelations
from statserve.numerics.linear.data import Data, Standardized
from statserve.numerics.quantized import GROUP, PANEL, RADIUS, empty_panels, groups_of, multiply, pack, reached
from tests.direct import generators


def longest(rng, count, dimension):
    """Of the greatest length allowed, some with it all in one entry."""
    vectors = rng.normal(size=(count, dimension)) ** rng.choice([1, 51], size=(count, 1))
    return RADIUS * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@given(generators, st.integers(1, 40), st.integers(1, 9), st.integers(1, 70))
def test_products_are_exactly_those_of_the_rounded_vectors(rng, count, others, dimension):
    vectors, rows = longest(rng, count, dimension), longest(rng, others, dimension)
    rows[0] = -vectors[0]
    panels, groups, split = empty_panels(count, dimension), groups_of(rows), int(rng.integers(dimension))
    pack(vectors.T[:split].copy(), np.ones(count), 0, panels)
    pack(vectors.T[split:].copy(), np.ones(count), split, panels)
    products = np.empty((len(groups), PANEL * len(panels)), dtype=np.int32)
    multiply(groups, panels, products)
    assert (products[:others, :count] == np.rint(rows) @ np.rint(vectors).T).all()


@given(generators, st.integers(1, 70))
def test_a_bit_is_set_exactly_where_a_product_and_its_offset_reach_the_cut(rng, dimension):
    vectors, rows = longest(rng, PANEL, dimension), longest(rng, GROUP, dimension)
    rows[0] = -vectors[0]
    panels = empty_panels(PANEL, dimension)
    pack(vectors.T.copy(), np.ones(PANEL), 0, panels)
    offsets = -rng.integers(RADIUS**2 // 2, size=PANEL, dtype=np.int32)
    sums = np.rint(rows) @ np.rint(vectors).T + offsets
    cuts = rng.choice(sums, axis=1).astype(np.int32)
    bits = reached(panels[0], groups_of(rows), offsets, cuts)
    assert [bits >> place & 1 for place in range(GROUP * PANEL)] == (sums >= cuts[:, np.newaxis]).ravel().tolist()


@given(generators, st.integers(2, 60), st.integers(1, 50), st.booleans())
def test_no_correlation_beyond_its_threshold_goes_unmarked_and_none_far_below_is_marked(rng, n, p, weighted):
    weights = np.exp(3 * rng.normal(size=n)) if weighted else None
    X = rng.normal(size=(n, p)) * 10.0 ** rng.integers(-9, 9, p)
    Z = Standardized(Data(DesignMatrix.of(X), np.zeros((n, 1)), weights), unit_sd=False)
    residuals = rng.normal(size=(1, 2, n))
    exact = np.abs(residuals[0] @ Z.factored().dense()).max(axis=0)
    threshold = rng.choice(exact) * (1 - 1e-12)
    first, marked = RoughCorrelations(Z).of(residuals).beyond(np.array([threshold]), np.ones(p, dtype=bool))
    greatest_possible = Z.norms[:p] * np.linalg.norm(residuals[0] / Z.root_weights, axis=1).max()
    assert first == 0
    assert marked[exact > threshold].all()
    assert not marked[exact < threshold - 1e-3 * greatest_possible].any()
