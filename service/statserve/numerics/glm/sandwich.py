"""Standard errors that do not assume the model's variances: HC3, and clustered."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.design import DesignMatrix
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks

BLOCK_VALUES = 2**16
FEWEST_ROWS = 256
FULL_LEVERAGE = 1e-8  # a row whose leverage is this near 1 fits itself, so its residual says nothing
NEGLIGIBLE_SHARE = 1e-8  # of an estimate's variance


@dataclass(frozen=True)
class Linearisation:
    """A fit near its optimum. For r coordinates e in which the loss's Hessian is 1:

    - output a of a row x moves by at_centre[a]·e + (x − centre)·root[a]·e;
    - the estimates of interest move by reported·e.
    """

    X: DesignMatrix
    centre: Floats  # p
    at_centre: Floats  # m × r
    root: Floats  # m × p × r
    reported: Floats  # estimates × r
    residuals: Floats  # −∂loss/∂output: n × m
    curvatures: Callable[[slice], Floats]  # the expected ∂²loss/∂output² of some rows: rows × m × m


@dataclass(frozen=True)
class Sandwich:
    variances: Floats  # NaN where a row that fits itself decides the estimate
    df: Floats  # were the model right, a variance would scatter about the classical one as χ² of this df over df


def sandwich(fit: Linearisation, groups: Ints | None = None) -> Sandwich:
    """HC3 sums the squared changes from leaving each row out, by one Newton step.

    With `groups` (0 to G − 1), it sums each group's influence instead, with Stata's factor G/(G − 1)·(n − 1)/(n − r).
    """
    m, p, r = fit.root.shape
    n = fit.X.n
    size = len(fit.reported)
    root = fit.root.swapaxes(0, 1).reshape(p, m * r)
    squares, modelled, modelled_squares, unknown = np.zeros((4, size))
    n_groups = 0 if groups is None else int(groups.max()) + 1
    by_group = np.zeros((n_groups, size))
    for block in blocks(n, max(BLOCK_VALUES // (m * size), FEWEST_ROWS)):
        checkpoint()
        X = fit.X.take(block)
        whitened = X.centred_product(fit.centre, root).reshape(X.n, m, r) + fit.at_centre
        effects = (whitened.reshape(X.n * m, r) @ fit.reported.T).reshape(X.n, m, size)
        residuals = fit.residuals[block]
        curvatures = fit.curvatures(block)
        row_variances = np.einsum("iaj,iaj->ij", effects, curvatures @ effects if m > 1 else curvatures * effects)
        modelled += row_variances.sum(axis=0)
        modelled_squares += np.einsum("ij,ij->j", row_variances, row_variances)
        if groups is None:
            room = np.eye(m) - curvatures @ np.einsum("iar,ibr->iab", whitened, whitened)
            fits_itself = (np.linalg.det(room) if m > 1 else room[:, 0, 0]) < FULL_LEVERAGE
            unknown += row_variances[fits_itself].sum(axis=0)
            room[fits_itself] = np.eye(m)
            residuals = np.linalg.solve(room, residuals[:, :, np.newaxis])[:, :, 0] if m > 1 else residuals / room[:, 0]
        influence = np.einsum("ia,iaj->ij", residuals, effects)
        if groups is None:
            squares += np.einsum("ij,ij->j", influence, influence)
        else:
            present, members = np.unique(groups[block], return_inverse=True)
            by_group[present] += sparse.csr_array((np.ones(X.n), (members, np.arange(X.n)))) @ influence

    with np.errstate(invalid="ignore", divide="ignore"):
        df = modelled**2 / modelled_squares
    if groups is None:
        return Sandwich(np.where(unknown > NEGLIGIBLE_SHARE * modelled, np.nan, squares), df)
    factor = n_groups / (n_groups - 1) * (n - 1) / (n - r) if n > r else np.nan
    return Sandwich(factor * (by_group**2).sum(axis=0), np.minimum(df, n_groups - 1))
