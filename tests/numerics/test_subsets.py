from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from statserve.numerics.design import DesignMatrix
from statserve.numerics.linear import subsets
from statserve.numerics.linear.data import Data
from statserve.numerics.linear.decompositions import Decomposed
from tests.direct import generators


def problem(rng, n, p, outputs=1):
    X = rng.normal(size=(n, p)) @ rng.normal(size=(p, p))
    Y = X @ rng.normal(size=(p, outputs)) + 5 * rng.normal(size=(n, outputs))

    def rss(columns):
        A = np.column_stack([np.ones(n), X[:, list(columns)]])
        return ((Y - A @ np.linalg.lstsq(A, Y)[0]) ** 2).sum()

    return X, Y, rss


@settings(max_examples=40)
@given(generators, st.sampled_from([7, 40]), st.integers(2, 9), st.sampled_from([1, 3]), st.booleans())
def test_branch_and_bound_finds_what_trying_everything_finds(rng, n, p, outputs, duplicate):
    X, Y, rss = problem(rng, n, p, outputs)
    if duplicate:
        X[:, -1] = X[:, 0]
    scaled, sizes = Decomposed(Data(DesignMatrix.of(X), Y)), np.arange(min(p, n - 2) + 1)
    least = [min(map(rss, combinations(range(p), size))) for size in sizes]
    assert list(map(rss, subsets.best(scaled, sizes))) == approx(least)
    assert [rss(subsets.best(scaled, sizes[[size]])[0]) for size in sizes] == approx(least)


@settings(max_examples=20)
@given(generators)
def test_stepwise_searches_take_the_greedy_step(rng):
    X, Y, rss = problem(rng, 30, 6)
    scaled, chosen, left = Decomposed(Data(DesignMatrix.of(X), Y)), [], list(range(6))
    for _ in range(6):
        chosen.append(min(set(range(6)) - set(chosen), key=lambda j: rss([*chosen, j])))
    assert subsets.forward(scaled, 6).tolist() == chosen
    for weakest in subsets.backward(scaled)[::-1]:
        assert weakest == min(left, key=lambda j: rss(set(left) - {j}))
        left.remove(weakest)
