"""The variances of a group of terms, learned by fixed-point steps on the marginal likelihood."""

import numpy as np

from statserve.numerics.arrays import Floats, Ints, Mask

ROUGH_AT_START = 0.5  # over the smooth variance
PULL = 0.3  # degrees of freedom's worth of belief that a term is like the rest of its group
LARGEST_FALL = 0.1
LARGEST_RISE = 4.0  # in one step; faster, and classes that nearly separate run away
LEAST_VARIANCE = 1e-14
LEAST_SAY = 0.02  # the degrees of freedom with which even a vanished term counts in its group's mean


class Prior:
    """Direction k of term t has the variance Σ_c scales[c, t]·spectrum[k, c]. Term t owns starts[t]:starts[t + 1]."""

    def __init__(self, spectrum: Floats, sizes: Ints, scales: Floats) -> None:
        self.starts = np.append(0, np.cumsum(sizes))
        self.is_removed: Mask = np.zeros(len(sizes), dtype=bool)
        self._spectrum = np.ascontiguousarray(spectrum.T)
        self._sizes = sizes
        self._set(np.outer([1, ROUGH_AT_START], scales))

    def by_term(self, of_directions: Floats) -> Floats:
        return np.add.reduceat(of_directions, self.starts[:-1], axis=-1)

    def learn(self, squares: Floats, df: Floats) -> None:
        """One step of τ ← ‖u‖²/df (Wood and Fasiolo, 2017), given each direction's squared coefficient and df."""
        if not len(squares):
            return
        shares = self._components / self.variances
        observed = self.by_term(shares * (squares / self.variances))
        expected = self.by_term(shares * df)
        say = expected + LEAST_SAY
        typical = np.exp(np.vecdot(say, np.log(self._scales)) / say.sum(axis=1))
        # The log of a scale has a logistic prior about the group's, whose long tails let a term stand far apart.
        above = self._scales / (self._scales + typical[:, np.newaxis])
        ratios = (observed + 2 * PULL * (1 - above)) / (expected + 2 * PULL * above)
        self._set(self._scales * ratios.clip(LARGEST_FALL, LARGEST_RISE))

    def remove(self, terms: Mask) -> None:
        """Hold these terms at 0. Nothing can be learned afterwards."""
        self.is_removed = terms
        self._set(np.where(terms, 0, self._scales))

    def _set(self, scales: Floats) -> None:
        self._scales = scales
        self._components = scales.repeat(self._sizes, axis=1) * self._spectrum
        self.variances: Floats = self._components.sum(axis=0) + LEAST_VARIANCE
