"""From sums over replicates to the terms of the error, with their Monte Carlo standard errors."""

from dataclasses import dataclass

import numpy as np

from statserve.numerics.arrays import Floats, Mask
from statserve.simulation.replicates import RunningSums
from statserve.simulation.samplers import Sampler


@dataclass(frozen=True)
class Decomposition:
    """Figures and their standard errors (grid), and the terms and mean scores at each test point."""

    figures: dict[str, Floats]
    standard_errors: dict[str, Floats]
    pointwise: dict[str, Floats]
    mean_scores: Floats
    total: RunningSums


def decompose(groups: list[RunningSums], world: Sampler, noise_sd: float | None, known: bool) -> Decomposition:
    """`groups` partition the replicates. Leaving out each in turn (the jackknife) shows how much they matter.

    The draw of the test points adds the variance between points over their number, less the part of that which
    is replicate noise and so has been counted already.
    """
    total = {name: sum((group[name] for group in groups[1:]), start=groups[0][name]) for name in groups[0]}
    with np.errstate(all="ignore"):
        terms = _terms(total, world.truth, noise_sd, known)
        usable = total["scored"][:, 0] >= 2
        figures = _averages(terms, total)
        T = usable.sum()
        by_replicates = {name: np.zeros_like(figure) for name, figure in figures.items()}
        counted_twice = {name: np.zeros_like(figures[name]) for name in terms}
        for group in groups:
            rest = {name: total[name] - group[name] for name in total}
            weight = rest["replicates"] / group["replicates"] / len(groups)
            others = _terms(rest, world.truth, noise_sd, known)
            for name, figure in _averages(others, rest).items():
                by_replicates[name] += weight * (figure - figures[name]) ** 2
            still = _rows(rest["scored"][:, 0] >= 2)
            for name in terms if world.undrawn and T > 1 else ():
                counted_twice[name] += weight * _variance((others[name] - terms[name])[still])
        for name in terms if world.undrawn else ():
            between = np.maximum(_variance(terms[name][usable]) - counted_twice[name], 0)
            by_replicates[name] += world.undrawn * between / T
        mean_scores = world.truth[:, np.newaxis] + total["gap"] / total["scored"][:, :, np.newaxis]
        return Decomposition(
            figures, {name: np.sqrt(v) for name, v in by_replicates.items()}, terms, mean_scores, total
        )


def _terms(sums: RunningSums, truth: Floats, noise_sd: float | None, known: bool) -> dict[str, Floats]:
    """At each test point (points × grid). They add up to `test_error` exactly."""
    R = sums["scored"]
    if "votes" in sums:
        terms = _zero_one(sums["votes"] / R[:, :, np.newaxis], truth, known)
        terms |= {"probability_mse": sums["square"] / R}
    else:
        mse = sums["square"] / R
        variance = np.maximum(mse - (sums["gap"][:, :, 0] / R) ** 2, 0) * (R / (R - 1))
        if known:
            noise = np.full_like(mse, (noise_sd or 0) ** 2)
            terms = {"bias2": mse - variance, "variance": variance, "noise": noise, "test_error": mse + noise}
        else:
            terms = {"bias2_plus_noise": mse - variance, "variance": variance, "test_error": mse}
    return terms | ({"neighbor_distance": sums["distance"] / R} if "distance" in sums else {})


def _zero_one(q: Floats, p: Floats, known: bool) -> dict[str, Floats]:
    """James (2003), from the shares q of replicates that predict each class, and the true probabilities p."""
    best = np.broadcast_to(p.max(axis=1, keepdims=True), q.shape[:2])
    usual = np.take_along_axis(p, q.argmax(axis=2), axis=1)
    right = np.einsum("ijk,ik->ij", q, p)
    fixed = {"bayes_error": 1 - best, "bias": best - usual} if known else {"bias2_plus_noise": 1 - usual}
    return fixed | {"variance_effect": usual - right, "test_error": 1 - right}


def _averages(terms: dict[str, Floats], sums: RunningSums) -> dict[str, Floats]:
    """Over the points that at least two replicates scored."""
    rows = _rows(sums["scored"][:, 0] >= 2)
    means = {name: _mean(term[rows]) for name, term in terms.items()}
    return means | {"train_error": sums["train_error"] / sums["replicates"]}


def _rows(mask: Mask) -> Mask | slice:
    return slice(None) if mask.all() else mask


def _mean(term: Floats) -> Floats:
    """Exact for a term that is the same at every point, as the noise is."""
    return np.asarray(term[0] + (term - term[0]).mean(axis=0)) if len(term) else np.full(term.shape[1], np.nan)


def _variance(term: Floats) -> Floats:
    gaps = term - _mean(term)
    return np.asarray(np.einsum("ij,ij->j", gaps, gaps) / (len(term) - 1))
