"""From sums over replicates to the terms of the error, with their Monte Carlo standard errors."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from statserve.numerics.arrays import Floats, Mask
from statserve.simulation.samplers import Sampler
from statserve.simulation.sums import RunningSums, added

FEWEST_SCORES = 2  # a variance needs two replicates at a point
ROUNDING = 1e-13  # an error below this share of the size of y is left by arithmetic, not by the method

Terms = dict[str, Floats]  # by the name that a result gives the term


@dataclass(frozen=True)
class Decomposition:
    means: Terms  # over the test points: one for each grid point
    standard_errors: Terms
    pointwise: Terms  # test points × grid
    mean_predictions: Floats  # test points × grid × classes


@np.errstate(all="ignore")
def decompose(groups: list[RunningSums], sampler: Sampler, noise_sd: float | None) -> Decomposition:
    """`groups` partition the replicates. Leaving out each in turn (the jackknife) shows how much they matter.

    The draw of the test points adds the variance between points over their number, less the part of that which
    is replicate noise and so has been counted already.
    """
    total = reduce(added, groups[1:], groups[0].copy())
    terms = _terms(total, sampler, noise_sd)
    means = _means(terms, total, sampler.weights)
    usable = _usable(total)
    n_usable = usable.sum()

    variances = {name: np.zeros_like(mean) for name, mean in means.items()}
    replicate_noise = {name: np.zeros_like(means[name]) for name in terms}
    for group in groups:
        rest = total - group
        weight = rest.replicates / group.replicates / len(groups)
        rest_terms = _terms(rest, sampler, noise_sd)
        for name, mean in _means(rest_terms, rest, sampler.weights).items():
            variances[name] += weight * (mean - means[name]) ** 2
        if sampler.unsampled_share and n_usable > 1:
            still_usable = _as_index(_usable(rest))
            for name in terms:
                replicate_noise[name] += weight * _variance(
                    rest_terms[name] - terms[name], still_usable, sampler.weights
                )

    if sampler.unsampled_share:
        for name in terms:
            between_points = np.maximum(_variance(terms[name], usable, sampler.weights) - replicate_noise[name], 0)
            variances[name] += sampler.unsampled_share * between_points / n_usable

    standard_errors = {name: np.sqrt(variance) for name, variance in variances.items()}
    if not noise_sd and total.votes is None:
        least_square = ROUNDING**2 * np.mean(sampler.replicate(0).train.y ** 2)
        means = _without_rounding(means, least_square)
        standard_errors = _without_rounding(standard_errors, least_square)
    return Decomposition(
        means=means,
        standard_errors=standard_errors,
        pointwise=terms,
        mean_predictions=sampler.truth[:, np.newaxis] + total.error / total.scored[:, :, np.newaxis],
    )


def _terms(sums: RunningSums, sampler: Sampler, noise_sd: float | None) -> Terms:
    """At each test point (points × grid). The parts add up to `test_error` exactly."""
    if sums.votes is None:
        terms = _squared_error_terms(sums, sampler, noise_sd or 0)
    else:
        terms = _zero_one_terms(sums.votes / sums.scored[:, :, np.newaxis], sampler)
        terms["probability_mse"] = sums.squared_error / sums.scored
    if sums.neighbor_distance is not None:
        terms["neighbor_distance"] = sums.neighbor_distance / sums.scored
    return terms


def _squared_error_terms(sums: RunningSums, sampler: Sampler, noise_sd: float) -> Terms:
    R = sums.scored
    mse = sums.squared_error / R
    mean_error = sums.error[:, :, 0] / R
    variance = np.maximum(mse - mean_error**2, 0) * (R / (R - 1))
    if not sampler.truth_is_known:
        return {"bias2_plus_noise": mse - variance, "variance": variance, "test_error": mse}
    noise = np.full_like(mse, noise_sd**2)
    return {"bias2": mse - variance, "variance": variance, "noise": noise, "test_error": mse + noise}


def _zero_one_terms(vote_shares: Floats, sampler: Sampler) -> Terms:
    """James (2003), from the shares of replicates that predict each class, and the true probabilities."""
    probabilities = sampler.truth
    bayes_accuracy = np.broadcast_to(probabilities.max(axis=1, keepdims=True), vote_shares.shape[:2])
    modal_accuracy = np.take_along_axis(probabilities, vote_shares.argmax(axis=2), axis=1)
    accuracy = np.einsum("ijk,ik->ij", vote_shares, probabilities)
    if sampler.truth_is_known:
        systematic = {"bayes_error": 1 - bayes_accuracy, "bias": bayes_accuracy - modal_accuracy}
    else:
        systematic = {"bias2_plus_noise": 1 - modal_accuracy}
    return systematic | {"variance_effect": modal_accuracy - accuracy, "test_error": 1 - accuracy}


def _means(terms: Terms, sums: RunningSums, weights: Floats | None) -> Terms:
    points = _as_index(_usable(sums))
    means = {name: _mean(term, points, weights) for name, term in terms.items()}
    return means | {"train_error": sums.train_error / sums.replicates}


def _without_rounding(terms: Terms, least_square: float) -> Terms:
    squares = {name: term for name, term in terms.items() if name != "neighbor_distance"}
    return terms | {name: np.where(np.abs(term) < least_square, 0, term) for name, term in squares.items()}


def _usable(sums: RunningSums) -> Mask:
    return sums.scored[:, 0] >= FEWEST_SCORES


def _as_index(mask: Mask) -> Mask | slice:
    """A slice saves a copy."""
    return slice(None) if mask.all() else mask


def _mean(term: Floats, points: Mask | slice, weights: Floats | None) -> Floats:
    """Exact for a term that is the same at every point, as the noise is."""
    term = term[points]
    if not len(term):
        return np.full(term.shape[1], np.nan)
    if weights is None:
        return np.asarray(term[0] + (term - term[0]).mean(axis=0))
    return np.asarray(term[0] + weights[points] @ (term - term[0]) / weights[points].sum())


def _variance(term: Floats, points: Mask | slice, weights: Floats | None) -> Floats:
    """Over the number of points, it is the variance of their mean."""
    deviations = term[points] - _mean(term, points, weights)
    if weights is not None:
        deviations *= weights[points, np.newaxis] / weights[points].mean()
    return np.asarray(np.einsum("ij,ij->j", deviations, deviations) / (len(deviations) - 1))
