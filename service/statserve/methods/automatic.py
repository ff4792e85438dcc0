"""The choice that is made when a request names no method.

It is made inside `fit`, from the training rows alone, so cross-validation repeats it in every fold and counts its cost.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from statserve.methods.additive import RawColumns, binned_rows, settled_path
from statserve.methods.additive_path import AdditivePath
from statserve.methods.automatic_lasso import LASSO, RawLasso, rows_of
from statserve.methods.base import FitSummary
from statserve.numerics.additive.backfitting import Backfitting
from statserve.numerics.additive.fit import add_interactions, fit_main_effects
from statserve.numerics.additive.rows import BinnedRows
from statserve.numerics.arrays import FLOAT_BYTES, Floats, Ints
from statserve.numerics.glm.families import Tweedie
from statserve.preprocessing.design import Design, DesignShape
from statserve.values import Note, counted

LOG_LINK = Tweedie(1.5)  # errors that grow with the mean, though less than in proportion, as amounts' mostly do
LEAST_LOG_GAIN = 0.005  # of the error; the target's own scale is easier to read
LEAST_RELATIVE_SD = 0.01  # a target that varies less about its mean looks the same on either scale
MOST_ROWS_FOR_SCALE = 2**16
ROWS_A_FEATURE = 15  # with fewer, straight lines may beat curves
WIDE = 200  # with more numbers than this, and than half the rows, curves are not worth trying
MOST_LASSO_CLASSES = 12  # its Newton steps grow as the cube of their number
SPARE_MEMORY = 2**28  # bytes that a second opinion may take
LASSO_COPIES = 3  # of the numbers: filled, and parted for an inner fold
ENOUGH_HELD_OUT = 1000  # rows
CLEAR_STRENGTH = 4.0
HARMLESS_DF = 0.005  # for each row: so few add about that share to the error, even if all are spent on noise
INNER_FOLDS = 5
CLEAR_Z = 1.5


class Choice(NamedTuple):
    kind: Literal["additive", "lasso"]
    path: AdditivePath
    reason: str
    complexity: dict[str, float]
    is_weak: bool = False  # whether noise might be most of what it fitted


class Automatic(RawColumns):
    """The additive model, on a log scale if that fits better, or the lasso where few rows make it the better."""

    kind: Literal["auto"]
    log_link: bool = Field(default=True, description="Whether effects may multiply a target that is never negative.")

    is_automatic: ClassVar[bool] = True

    def fit(self, train: Design, grid: Floats) -> AdditivePath:
        return self._choose(train).path

    def fit_final(self, train: Design, grid: Floats, chosen: int) -> FitSummary:
        choice = self._choose(train)
        note = Note(code="chosen_method", message=f"{choice.reason} The cross-validated error counts this choice.")
        described = {"kind": choice.kind, "automatic": True, "link": choice.path.link} | choice.complexity
        return FitSummary(choice.path, choice.path, chosen_method=described, notes=[note])

    def memory(self, shape: DesignShape) -> int:
        lasso = LASSO.memory(shape) + LASSO_COPIES * FLOAT_BYTES * shape.n * (shape.p - shape.indicators)
        if _is_wide(shape):
            return lasso
        return super().memory(shape) + min(lasso, SPARE_MEMORY)

    def _choose(self, train: Design) -> Choice:
        n_numbers = len(train.X.numbers.columns)
        n_features = n_numbers + len(train.X.categories.spans)
        shape = DesignShape(train.n, train.p, train.family, indicators=train.p - n_numbers)
        if train.n < 2 * INNER_FOLDS or not np.ptp(train.y):
            return self._additive(train)
        additive = None if _is_wide(shape) else self._additive(train)
        if additive:
            is_in_doubt = additive.is_weak or train.n < ROWS_A_FEATURE * n_features
            if not (is_in_doubt and _suits_lasso(shape) and LASSO.memory(shape) <= SPARE_MEMORY):
                return additive

        splits = list(_inner_splits(train))
        lasso = RawLasso(train)
        losses = np.concatenate([_losses(train, rows, lasso.held_out(training, rows)) for training, rows in splits])
        best = int(losses.sum(axis=0).argmin())
        size = f"{counted(train.n, 'row')} of {counted(n_features, 'feature')}"
        reason = f"{size} are too few to learn curves from"
        if additive:
            additive_losses = np.concatenate([self._additive_losses(train, *split) for split in splits])
            if losses[:, best].sum() <= additive_losses.sum():
                reason = f"on {size} it predicted held-out rows better than curves did"
            elif not _is_clearly_positive(losses[:, 0] - additive_losses):
                reason = f"on {size} curves did not clearly predict better than the average"
            else:
                return additive
        path = lasso.path(best)
        kept = counted(len(path.fits[0].terms), "feature")
        reason = f"A sparse linear fit (the lasso) was chosen, as {reason}. It keeps {kept}."
        return Choice("lasso", path, reason, {"lambda": float(lasso.penalties[best])})

    def _additive_losses(self, train: Design, training: Ints, held_out: Ints) -> Floats:
        path = self._additive(rows_of(train, training)).path
        return _losses(train, held_out, path.predict(train.X.take(held_out)).values)[:, 0]

    def _additive(self, train: Design) -> Choice:
        rows = binned_rows(train)
        if self.log_link and train.family.is_gaussian and _may_multiply(train.y):
            fit, gain = _on_the_better_scale(train, rows)
        else:
            fit = fit_main_effects(rows, train.family, train.offset)
            gain = 0.0
        link = train.family.link
        scale = ""
        if gain > LEAST_LOG_GAIN:
            link = LOG_LINK.link
            scale = f" Its effects multiply (a log link), which lowered the curves' estimated error by {gain:.1%}."
        add_interactions(fit, rows, pairs=None)
        path, df = settled_path(fit, rows, np.ones(1), link)
        interactions = counted(sum(len(term.axes) > 1 for term in path.fits[0].terms), "interaction")
        reason = f"The additive model was chosen, as {counted(train.n, 'row')} are enough to learn curves from."
        is_weak = fit.strength() < CLEAR_STRENGTH and fit.df > HARMLESS_DF * train.n
        return Choice("additive", path, f"{reason} It found {interactions}.{scale}", {"df": float(df[0])}, is_weak)


def _on_the_better_scale(train: Design, rows: BinnedRows) -> tuple[Backfitting, float]:
    """The main effects, and the share of the error that a log link saves. Of very many rows, a sample decides."""
    sample = rows
    if train.n > MOST_ROWS_FOR_SCALE:
        sample = binned_rows(
            rows_of(train, np.random.default_rng(0).choice(train.n, MOST_ROWS_FOR_SCALE, replace=False))
        )
    adding = fit_main_effects(sample, train.family)
    multiplying = fit_main_effects(sample, LOG_LINK)
    gain = 1 - multiplying.expected_error() / max(adding.expected_error(), float(np.finfo(float).tiny))
    if sample is rows:
        return multiplying if gain > LEAST_LOG_GAIN else adding, gain
    return fit_main_effects(rows, LOG_LINK if gain > LEAST_LOG_GAIN else train.family), gain


def _suits_lasso(shape: DesignShape) -> bool:
    return shape.family.n_classes <= MOST_LASSO_CLASSES


def _is_wide(shape: DesignShape) -> bool:
    return _suits_lasso(shape) and shape.p - shape.indicators > max(WIDE, shape.n / 2)


def _may_multiply(y: Floats) -> bool:
    return bool(y.min() >= 0 and y.max() > 0 and np.std(y / y.mean()) > LEAST_RELATIVE_SD)


def _is_clearly_positive(gains: Floats) -> bool:
    return bool(gains.mean() > CLEAR_Z * gains.std() / np.sqrt(len(gains)))


def _inner_splits(train: Design) -> Iterator[tuple[Ints, Ints]]:
    """Training and held-out rows. Rows are dealt in order of their target, or by groups if there are enough."""
    if train.groups is not None and len(labels := np.unique(train.groups)) >= INNER_FOLDS:
        places = labels.searchsorted(train.groups)
    else:
        ranks = np.argsort(np.argsort(train.X.numbers.values, axis=0), axis=0).sum(axis=1)
        places = np.argsort(np.lexsort([ranks, train.y]))
    for fold in range(min(INNER_FOLDS, math.ceil(ENOUGH_HELD_OUT * INNER_FOLDS / train.n))):
        is_held_out = places % INNER_FOLDS == fold
        yield np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def _losses(train: Design, rows: Ints, scores: Floats) -> Floats:
    """The weighted deviance of these rows, rows × grid."""
    means = scores if train.family.has_classes else scores[:, :, 0]
    if train.offset is not None:
        means = means * np.exp(train.offset[rows, np.newaxis])
    if train.family.has_classes:
        means = np.maximum(means, 1 / train.n**2)  # or a class that the training part lacks would decide everything
    deviances = train.family.deviance(train.y[rows, np.newaxis], means)
    return deviances if train.weights is None else train.weights[rows, np.newaxis] * deviances
