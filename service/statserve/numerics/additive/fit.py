"""The stages of a fit: a term for each feature, then a few rounds of the interactions that best explain the rest."""

import math
from collections import defaultdict

import numpy as np

from statserve.numerics.additive.backfitting import Backfitting
from statserve.numerics.additive.blocks import Lines, Smooths
from statserve.numerics.additive.features import Category, Number
from statserve.numerics.additive.likelihood import likelihood_of
from statserve.numerics.additive.main_effects import Line, level_effects, line_and_curve
from statserve.numerics.additive.rows import BinnedRows
from statserve.numerics.additive.screening import Candidate, Screen
from statserve.numerics.additive.terms import Product, Smooth
from statserve.numerics.arrays import Floats
from statserve.numerics.glm.families import Family

SIGNAL_AT_START = 0.1  # the share of the noise that all the features are first expected to explain
LINE_SWEEPS = 4
FIRST_SWEEPS = 8
SWEEPS_A_ROUND = 5
LAST_SWEEPS = 8
CLEAR_STRENGTH = 16.0  # a χ²
LEAST_STRENGTH = 5.0  # of an interaction that is kept
CLEAR_INTERACTION = 30.0  # a strength that the best of many seldom reaches by chance
ROUNDS = 3
MOST_INTERACTIONS = 36
MOST_SCREENED = 60  # features, from the most closely tied to the target
MOST_PARENTS = 12  # pairs that a third feature may join


def fit_main_effects(rows: BinnedRows, family: Family, offset: Floats | None = None) -> Backfitting:
    likelihood = likelihood_of(family, rows.y, rows.weights, offset, rows.class_ranking)
    lines: dict[Number, Line] = {}
    curves: list[Smooth] = []
    categories: list[Smooth] = []
    for feature in [] if likelihood.is_trivial else rows.features:
        if isinstance(feature, Category):
            categories.append(level_effects(feature))
        elif isinstance(feature, Number):
            line, curve = line_and_curve(feature, straight=family.is_gaussian)
            if line:
                lines[feature] = line
            if len(curve.spectrum):
                curves.append(curve)

    columns = np.ones((1 + len(lines), len(rows.y)))
    for column, (number, line) in zip(columns[1:], lines.items(), strict=True):
        column[:] = number.interpolated(line.bins.axis, line.values)  # binning would spoil an exactly straight relation

    def first_scale() -> float:
        return SIGNAL_AT_START * likelihood.unit_variance * likelihood.dispersion / max(len(rows.features), 1)

    intercepts = likelihood.null_intercepts
    block = Lines(list(lines.values()), columns, first_scale(), intercepts, fixed_weights=family.is_gaussian)
    fit = Backfitting(likelihood, block, groups=[])
    if not likelihood.is_trivial:
        if family.is_gaussian:
            fit.learn(LINE_SWEEPS)  # or the curves would take part of a straight relation, and be slow to give it back
        for smooths in filter(None, (curves, categories)):
            fit.groups.append(Smooths(smooths, np.full(len(smooths), first_scale()), likelihood.outputs))
        fit.learn(FIRST_SWEEPS)
    return fit


def add_interactions(fit: Backfitting, rows: BinnedRows, pairs: int | None) -> None:
    """Add up to this many `pairs`, or with None both pairs and triples, and finish learning the variances."""
    if fit.likelihood.is_trivial:
        return
    features = rows.features[:MOST_SCREENED]
    most = MOST_INTERACTIONS if pairs is None else pairs
    n_main_groups = len(fit.groups)
    influential = _influential(fit)
    added: set[Candidate] = set()
    for rounds_left in range(ROUNDS, 0, -1):
        if len(added) == most or not features:
            break
        room = math.ceil((most - len(added)) / rounds_left)
        screen = Screen(features, _strongest_pairs(fit) if pairs is None else [], len(rows.y))
        scales: dict[Candidate, float] = {}
        for candidate, scale in screen.best(fit.likelihood, fit.df, influential):
            if candidate not in added:
                scales.setdefault(candidate, scale)
            if len(scales) == room:
                break
        if not scales:
            break
        added.update(scales)
        smooths = [candidate.smooth(features) for candidate in scales]
        fit.groups.append(Smooths(smooths, np.array(list(scales.values())), fit.likelihood.outputs))
        fit.learn(SWEEPS_A_ROUND)
    fit.learn(LAST_SWEEPS)
    _remove_unclear(fit.groups[n_main_groups:])


def _remove_unclear(interactions: list[Smooths]) -> None:
    """Faint interactions are likely to be real, and worth keeping, only in a table that has a clear one."""
    any_is_clear = any(group.strengths().max() > CLEAR_INTERACTION for group in interactions)
    for group in interactions:
        group.prior.remove(group.strengths() < (LEAST_STRENGTH if any_is_clear else np.inf))


def _influential(fit: Backfitting) -> set[int]:
    """The features whose own terms stand clear of the noise."""
    strengths: defaultdict[int, float] = defaultdict(float)
    for block in fit.blocks:
        for (feature,), strength in zip(block.features, block.strengths(), strict=True):
            strengths[feature] += strength
    return {feature for feature, strength in strengths.items() if strength > CLEAR_STRENGTH}


def _strongest_pairs(fit: Backfitting) -> list[Product]:
    smooths = [smooth for group in fit.groups for smooth in group.smooths]
    strengths = np.array([strength for group in fit.groups for strength in group.strengths()])
    ranked = [smooths[term] for term in np.argsort(-strengths)]
    return [smooth for smooth in ranked if isinstance(smooth, Product) and len(smooth.bins) == 2][:MOST_PARENTS]
