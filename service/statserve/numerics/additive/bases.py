"""Priors for a function of one binned feature, as a few directions and the variance along each."""

from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats

ROUGH = 1  # the second column of a spectrum
NEGLIGIBLE_VARIANCE = 1e-11
LINE_IN_KERNEL = 6.0  # enough of a straight line to make it the leading direction
LINE_OVER_BEND = 8.0  # the prior variance of that direction, over the next one's


@dataclass(frozen=True)
class Basis:
    """`directions` (k × bins) have mean 0 and variance 1 over the rows, and are uncorrelated.

    `spectrum` (k × 2) is their variance under a smooth prior and under a rough one. A term mixes the two.
    """

    directions: Floats
    spectrum: Floats


def level_basis(shares: Floats) -> Basis:
    """Independent effects for all bins but the last, whose levels are too rare to have any."""
    covariance = np.diag(np.append(np.ones(len(shares) - 1), 0))
    directions, variances = _principal_directions(covariance, shares, most=len(shares))
    return Basis(directions, np.column_stack([variances, variances]) / variances.sum())


def curve_basis(positions: Floats, shares: Floats, most: int) -> Basis:
    """A cubic spline's prior and a random walk's, at `positions` from 0 to 1. The last of the `shares` is the gaps'.

    The first direction is close to a line, if there are two positions. Gaps have a direction to themselves.
    """
    gaps = shares[-1]
    present = shares[:-1].sum()
    directions = np.zeros((0, len(shares)))
    spectrum = np.zeros((0, 2))
    if len(positions) > 1:
        directions, spectrum = _spline_directions(positions, shares[:-1] / present, most)
        directions = np.column_stack([directions / np.sqrt(present), np.zeros(len(directions))])
    if gaps > 0 and present > 0:
        is_gap = np.append(np.full(len(positions), -gaps), present) / np.sqrt(gaps * present)
        after_line = min(len(directions), 1)
        directions = np.insert(directions, after_line, is_gap, axis=0)
        spectrum = np.insert(spectrum, after_line, 4 * gaps * present, axis=0)
    return Basis(directions, spectrum)


def _spline_directions(positions: Floats, shares: Floats, most: int) -> tuple[Floats, Floats]:
    # Among centred functions, |d|³ is a spline's covariance, −d² a line's and −|d| a random walk's.
    distances = np.abs(positions[:, np.newaxis] - positions)
    directions, smooth = _principal_directions(distances**2 * (distances - LINE_IN_KERNEL), shares, most)
    weighted = directions * shares
    rough = -((weighted @ distances) * weighted).sum(axis=1)
    if len(smooth) > 1:
        smooth[0] = LINE_OVER_BEND * smooth[1]
    return directions, np.column_stack([smooth / smooth.sum(), rough / rough.sum()])


def _principal_directions(covariance: Floats, shares: Floats, most: int) -> tuple[Floats, Floats]:
    """The principal components, over the rows, of a centred function with this covariance between bins."""
    means = covariance @ shares
    centred = covariance - means - means[:, np.newaxis] + shares @ means
    roots = np.sqrt(shares)
    variances, vectors = np.linalg.eigh(roots[:, np.newaxis] * centred * roots)
    kept = np.flatnonzero(variances > NEGLIGIBLE_VARIANCE)[::-1][:most]
    return vectors.T[kept] / np.where(roots > 0, roots, np.inf), variances[kept]
