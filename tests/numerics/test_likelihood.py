import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import log_softmax
from sklearn.metrics import mean_tweedie_deviance

from statserve.numerics.design import CategoryBlock, DenseBlock, DesignMatrix
from statserve.numerics.glm.families import Tweedie, default_family
from statserve.numerics.glm.likelihood import Likelihood, Target
from statserve.numerics.linear.data import Factored
from statserve.numerics.linear.moments import moments
from tests.direct import generators

FAMILIES = [default_family(2), default_family(4), Tweedie(1), Tweedie(1.3), Tweedie(2)]


def mixed(rng, n):
    """Columns 0 and 4 are numbers, 1 to 3 a category with a baseline, and 5 and 6 one without."""
    codes = np.column_stack([rng.choice([-1, 1, 2, 3], n), rng.choice([5, 6], n)]).astype(np.int32)
    categories = CategoryBlock(codes, np.array([1, 5]), np.array([4, 7]), np.zeros(7))
    return DesignMatrix([DenseBlock(rng.normal(size=(n, 2)), np.array([0, 4])), categories], 7)


@given(generators, st.integers(2, 6), st.booleans(), st.sampled_from([1e-3, 1, 30, 1e4]))
def test_the_loss_and_probabilities_are_scipy_s_at_any_scale(rng, classes, baseline, scale):
    n = int(rng.integers(classes, 1200))
    A, labels, theta = rng.normal(size=(n, 1)), np.arange(n) % classes, scale * rng.normal(size=(classes, 1))
    target = Target(default_family(classes), labels * 1.0, rng.uniform(0.5, 2, n), np.zeros(n))
    likelihood = Likelihood(Factored.of(A), target, intercept=False, baseline=baseline)
    theta[: likelihood.baseline] = 0
    logs, point = log_softmax(A @ theta.T, axis=1), likelihood.at(theta[likelihood.baseline :])
    np.testing.assert_allclose(
        likelihood.fitted(point.means), np.exp(logs).T[likelihood.baseline :], rtol=1e-12, atol=1e-120
    )
    np.testing.assert_allclose(point.loss, -target.weights @ logs[np.arange(n), labels], rtol=1e-10, atol=1e-11 * scale)


@settings(max_examples=30)
@given(generators, st.sampled_from(FAMILIES), st.booleans())
def test_slopes_and_hessians_on_codes_are_the_derivatives_of_the_loss(rng, family, intercept):
    n = int(rng.integers(20, 1200))
    y = np.arange(n) % family.n_classes * 1.0 if family.has_classes else rng.gamma(2, size=n)
    target = Target(family, y, rng.uniform(0.5, 2, n), rng.normal(size=n))
    likelihood = Likelihood(
        Factored(mixed(rng, n), np.array([1, 2, 3, 4, 1, 5, 6.0]), np.zeros(7)), target, intercept=intercept
    )
    theta, step = rng.normal(size=(2, likelihood.outputs, likelihood.size)) * [[[0.1]], [[1e-6]]]
    here, ahead, behind = (likelihood.at(theta + sign * step) for sign in (0, 1, -1))
    assert behind.loss[0] - ahead.loss[0] == approx(2 * np.vdot(here.slope, step), rel=1e-5, abs=1e-9)
    assert (behind.slope - ahead.slope).ravel() == approx(
        2 * likelihood.hessian(here) @ step.ravel(), rel=1e-5, abs=1e-9
    )


@given(generators, st.sampled_from([1, 1.01, 1.5, 1.99, 2]))
def test_tweedie_deviances_are_scikit_learn_s(rng, power):
    y, mean = rng.gamma(1, size=(2, 50))
    y[:10] *= power == 2
    assert Tweedie(power).deviance(y, mean).mean() == approx(mean_tweedie_deviance(y, mean, power=power))


@settings(max_examples=30)
@given(generators, st.integers(2, 3000), st.booleans())
def test_weighted_moments_of_codes_are_those_of_the_indicators(rng, n, gram):
    X, Y, weights = mixed(rng, n), rng.normal(size=(n, 2)) + 1e6, rng.uniform(0.1, 3, n)
    rows = np.sort(rng.choice(n, rng.integers(2, n + 1), replace=False))
    columns = np.hstack([X.dense(), Y])[rows]
    covariance = np.cov(columns.T, aweights=weights[rows], ddof=0)
    result = moments(X, Y, rows, weights, gram=gram)
    assert result.cross / result.weight == approx(covariance if gram else covariance.diagonal(), abs=1e-9)
    assert result.mean == approx(np.average(columns, axis=0, weights=weights[rows]))
    assert result.varies.tolist() == (np.ptp(columns, axis=0) > 0).tolist()
