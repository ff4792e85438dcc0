import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from statserve.numerics.glm.likelihood import Likelihood
from tests.direct import generators


@given(generators, st.integers(2, 6), st.booleans(), st.sampled_from([1e-3, 1, 30, 1e4]))
def test_the_loss_and_probabilities_are_scipy_s_at_any_scale(rng, classes, baseline, scale):
    n = int(rng.integers(classes, 1200))
    A, labels, theta = rng.normal(size=(n, 1)), np.arange(n) % classes, scale * rng.normal(size=(classes, 1))
    theta[: int(baseline)] = 0
    likelihood, logs = Likelihood(A, labels, baseline), log_softmax(A @ theta.T, axis=1)
    point = likelihood.at(theta[int(baseline) :])
    probabilities = np.hstack(list(point.probabilities))[:, :n]
    np.testing.assert_allclose(probabilities, np.exp(logs).T[int(baseline) :], rtol=1e-12, atol=1e-120)
    np.testing.assert_allclose(point.loss, -logs[np.arange(n), labels].sum(), rtol=1e-10)
