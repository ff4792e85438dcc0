import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from statserve.numerics.linear.cholesky import extend, multiply, remove, solve
from tests.direct import generators


@given(generators, st.integers(2, 30))
def test_a_factor_that_grows_and_shrinks_is_numpy_s(rng, size):
    X = rng.normal(size=(3 * size, size))
    A, L = X.T @ X, np.full((size + 3, size + 3), np.nan)
    k = int(rng.integers(size))
    for start, stop in ((0, k), (k, size)):
        L[start:stop, :stop] = A[start:stop, :stop]
        extend(L, start, stop)
    assert np.tril(L[:size, :size]) == approx(np.linalg.cholesky(A), abs=1e-9)

    gone = int(rng.integers(size))
    remove(L, size, gone)
    b = rng.normal(size=size - 1)
    x = b.copy()
    solve(L, x)
    assert np.delete(np.delete(A, gone, 0), gone, 1) @ x == approx(b, abs=1e-9)


@given(generators, st.integers(1, 20), st.floats(0, 1))
def test_a_product_that_skips_zeros_is_the_whole_product(rng, size, share):
    A, x, out = rng.normal(size=(size, size)), rng.normal(size=size) * (rng.random(size) < share), np.empty(size)
    multiply(A, x, out)
    assert out == approx(x @ A)
