"""Backfitting: each block of terms in turn takes a Newton step against what the others leave."""

from dataclasses import dataclass

import numpy as np

from statserve.numerics.additive.blocks import Block, Lines, Part, Smooths
from statserve.numerics.additive.features import Bins
from statserve.numerics.additive.likelihood import Likelihood, Numbers
from statserve.numerics.additive.tables import Tables, Term
from statserve.runtime.control import checkpoint

MOST_SHARED = 0.3
MOST_SETTLING_SWEEPS = 30
SETTLED = 0.002  # a sweep's squared change, in standard errors, for each degree of freedom


@dataclass
class Backfitting:
    """A sweep costs one pass over the rows for each term, however many knots the term has."""

    likelihood: Likelihood
    lines: Lines
    groups: list[Smooths]
    df: float = 1.0

    @property
    def blocks(self) -> list[Block]:
        return [self.lines, *self.groups]

    def learn(self, sweeps: int) -> None:
        """After each sweep, move every variance towards the one that the marginal likelihood favours."""
        for _ in range(sweeps):
            self._sweep(smoothing=1)
            # A term counts its degrees of freedom as if it were alone, but the others take up some of the same room.
            unshared = 1 - min(self.df / self.likelihood.n, MOST_SHARED)
            self.df = 1.0
            for block in self.blocks:
                df = block.df(block.prior.variances) * self.likelihood.free_share
                block.prior.learn((block.coefficients**2).sum(axis=0), df * unshared)
                self.df += float(df.sum())
            self.likelihood.learn_dispersion(self.df)

    def settled(self, smoothing: float) -> Backfitting:
        """A copy, fitted with the variances held and every penalty multiplied by `smoothing`."""
        other = Backfitting(self.likelihood.copy(), self.lines.copy(), [group.copy() for group in self.groups])
        for _ in range(0 if self.likelihood.is_trivial else MOST_SETTLING_SWEEPS):
            if other._sweep(smoothing) < SETTLED * self.df:
                break
        df = sum(float(block.df(block.prior.variances / smoothing).sum()) for block in other.blocks)
        other.df = 1 + df * self.likelihood.free_share
        return other

    def expected_error(self) -> float:
        """Of a regression, on new rows."""
        assert isinstance(self.likelihood, Numbers)
        return self.likelihood.expected_error(self.df)

    def strength(self) -> float:
        """The coefficients, squared, in standard errors, for each degree of freedom. Noise alone gives about 2."""
        return sum(float(block.strengths().sum()) for block in self.blocks) / self.df

    def tables(self) -> Tables:
        parts_of_terms: dict[tuple[Bins, ...], list[Part]] = {}
        for block in self.blocks:
            for part in block.parts():
                parts_of_terms.setdefault(part.bins, []).append(part)
        all_bins = list(dict.fromkeys(bins for key in parts_of_terms for bins in key))
        restore = self.likelihood.restore
        terms = []
        for key, parts in parts_of_terms.items():
            values = restore(np.sum([part.values for part in parts], axis=0))
            variances = [part.variances for part in parts if part.variances is not None]
            standard_errors = restore(np.sqrt(np.sum(variances, axis=0))) if variances else None
            terms.append(Term(tuple(map(all_bins.index, key)), values, standard_errors))
        intercepts = self.likelihood.restore_intercepts(self.lines.intercepts)
        return Tables(intercepts, [bins.axis for bins in all_bins], terms)

    def _sweep(self, smoothing: float) -> float:
        """Update every block of every output. Returns Σ curvature·change²."""
        moved = 0.0
        for output in range(self.likelihood.outputs):
            checkpoint()
            working = self.likelihood.working(output)
            change = working.residuals.copy()
            for block in self.blocks:
                block.update(output, working, block.prior.variances / smoothing)
            change -= working.residuals
            self.likelihood.move(output, change)
            moved += float(working.curvatures @ change**2)
        if self.likelihood.outputs > 1:
            # What all classes share changes no probability, and only adds to the penalty.
            self.likelihood.centre()
            self.lines.intercepts -= self.lines.intercepts.mean()
            for block in self.blocks:
                block.coefficients -= block.coefficients.mean(axis=0)
        return moved
