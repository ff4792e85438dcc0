"""Least squares on a few directions in Z: its principal components, or those of partial least squares."""

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.linear.decompositions import SVD
from statserve.runtime.control import checkpoint

EXHAUSTED = 1e-14  # a covariance with Y that is this share of the first is rounding error


def principal_components(svd: SVD, counts: Ints) -> Floats:
    """Coefficients (counts × q × outputs) from the leading components. A count beyond Z's rank takes them all."""
    is_used = np.arange(len(svd.d)) < counts[:, np.newaxis]
    return _on_columns(svd, is_used[:, :, np.newaxis] * svd.Uty)


def partial_least_squares(svd: SVD, counts: Ints) -> Floats:
    """Coefficients (counts × q × outputs) from components that each covary most with what the earlier left of Y.

    It works in the coordinates of U and V, in which Z is diag(d).
    """
    rank, outputs = svd.Uty.shape
    most = min(int(counts.max()), rank)
    d = svd.d / svd.d.max(initial=0)
    scores = np.zeros((most, rank))
    fitted = np.zeros((most + 1, rank, outputs))
    negligible = EXHAUSTED * np.linalg.norm(d[:, np.newaxis] * svd.Uty)
    for k in range(most):
        checkpoint()
        residuals = svd.Uty - fitted[k]
        directions, strengths, _ = np.linalg.svd(d[:, np.newaxis] * residuals, full_matrices=False)
        if strengths[0] <= negligible:
            fitted[k + 1 :] = fitted[k]
            break
        score = _orthogonal_part(d * directions[:, 0], scores[:k])
        scores[k] = score / np.linalg.norm(score)
        fitted[k + 1] = fitted[k] + np.outer(scores[k], scores[k] @ residuals)
    return _on_columns(svd, fitted[np.minimum(counts, most)])


def _on_columns(svd: SVD, fitted: Floats) -> Floats:
    """The coefficients that give these fitted values (grid × rank × outputs), which are in the coordinates of U."""
    return svd.on_columns(fitted / svd.d[:, np.newaxis])


def _orthogonal_part(vector: Floats, Q: Floats) -> Floats:
    """What the orthonormal rows of Q leave of it. Projecting twice is enough (Kahan)."""
    rest = vector - (Q @ vector) @ Q
    return np.asarray(rest - (Q @ rest) @ Q)
