"""Ranking methods on the same folds. A method that tunes itself does so inside each training part."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np

from statserve.errors import InvalidInput
from statserve.methods.paths import Scores
from statserve.models import leaks
from statserve.models.comparison_specs import ComparisonErrors, ComparisonResult, ComparisonRow, ComparisonSpec
from statserve.models.preparing import Candidate, Prepared, prepare
from statserve.models.specs import FitSpec, as_written
from statserve.numerics.arrays import Floats
from statserve.preprocessing.training import TrainingData
from statserve.runtime.threads import blocks
from statserve.selection.cross_validation import FoldFit, cross_validate
from statserve.selection.folds import Folds, divide
from statserve.selection.metrics import Metrics, cv_standard_error, mean, measure
from statserve.selection.tuning import Selection, check_feasible, first_window, folds_for, select
from statserve.settings import limits
from statserve.tables.table import Table
from statserve.values import Note, defined

MOST_BATCHES = 20  # for one entry's folds
LOSS_BYTES = 16  # a row's loss, as it is sent and as it is kept
NO_GAIN = Note(
    code="no_better_than_baseline",
    message="No method beats the baseline, which uses no features, by a standard error. These features say little.",
)


class _Batch(NamedTuple):
    entry: int | None  # None is the baseline
    folds: range | None  # None is the fit on all training rows


class _WholeFit(NamedTuple):
    setting: dict[str, Any]
    test: Metrics | None


@dataclass(frozen=True)
class _Baseline:
    """Predicts the training rows' mean, or their shares of the classes."""

    guess: Floats
    separated: bool = False

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        weights = np.ones(len(data)) if data.weights is None else data.weights
        if data.n_classes:
            return cls(np.bincount(data.y.astype(np.int64), weights, data.n_classes) / weights.sum())
        total = weights.sum() if data.exposure is None else weights @ data.exposure
        return cls(np.array([weights @ data.y / total]))

    def score(self, values: Floats, exposure: Floats | None = None) -> Scores:
        scale = np.ones(len(values)) if exposure is None else exposure
        return Scores(scale[:, np.newaxis, np.newaxis] * self.guess)


@dataclass(frozen=True)
class Comparison:
    """Work for the job queue."""

    entries: list[dict[str, Any]]  # as written
    fits: list[FitSpec]
    prepared: Prepared
    folds: Folds

    @classmethod
    def of(cls, table: Table, spec: ComparisonSpec, test_table: Table | None) -> Self:
        fits = spec.fits()
        prepared = prepare(table, [Candidate(fit, fit.method) for fit in fits], test_table, always_split=True)
        # One method can settle the task for all, as logistic does for a 0/1 target, and each row's spec must keep it.
        fits = [fit.model_copy(update={"task": prepared.task}) for fit in fits]
        pairs = [(fit.method, data) for fit, data in zip(fits, prepared.training, strict=True)]
        window = max(first_window(method, data) for method, data in pairs)
        folds = divide(prepared.train, prepared.scorer.cv, window=window)
        for method, data in pairs:
            check_feasible(method, data, folds)
        n_folds = len(folds.held_out)
        in_each_part = sum(1 if method.is_fixed else n_folds * len(method.variants()) for method, _ in pairs)
        total = (n_folds + 1) * in_each_part
        limits().check("max_fits", total, "fits, counting the folds within folds", "Use fewer folds.")
        return cls([as_written(entry) for entry in spec.methods], fits, prepared, folds)

    @property
    def memory(self) -> int:
        return self.prepared.memory + LOSS_BYTES * len(self.prepared.train) * (len(self.fits) + 1)

    @property
    def total(self) -> int:
        return len(self.batches)

    @cached_property
    def batches(self) -> list[_Batch]:
        held_out = self.folds.held_out
        shares = [held_out[block] for block in blocks(len(held_out), ceil(len(held_out) / MOST_BATCHES))]
        of_entries = [_Batch(entry, share) for entry in range(len(self.fits)) for share in (None, *shares)]
        return [*of_entries, _Batch(None, held_out)]

    def run(self, index: int) -> Floats | _WholeFit | InvalidInput:
        """The held-out rows' losses, or the whole fit, or why the entry cannot be fitted."""
        entry, folds = self.batches[index]
        try:
            if entry is not None and folds is None:
                return self._whole_fit(entry)
            return self._losses(entry, replace(self.folds, held_out=folds or range(0)))
        except InvalidInput as refusal:
            return refusal

    def gatherer(self) -> Ranking:
        return Ranking(self)

    def _losses(self, entry: int | None, folds: Folds) -> Floats:
        data = self.prepared.training[entry or 0]
        scorer = self.prepared.scorer
        if entry is None:
            data = replace(data, values=data.values[:, :0])

        def fit(fold: int) -> FoldFit:
            part = data.take(folds.training(fold))
            return FoldFit(_Baseline.fit(part) if entry is None else self._select(entry, part, nested=True).fit())

        scores = cross_validate(fit, data, folds, scorer, keep_scores=True).scores
        assert scores is not None
        return scorer.losses(scores, data.y[folds.scored_rows])[:, 0]

    def _select(self, entry: int, data: TrainingData, *, nested: bool) -> Selection:
        method = self.fits[entry].method
        scorer = self.prepared.scorer
        return select(method, data, scorer, folds_for(method, data, scorer, nested=nested))

    def _whole_fit(self, entry: int) -> _WholeFit:
        data = replace(self.prepared.training[entry])  # a copy, so that the comparison keeps no design matrix
        selection = self._select(entry, data, nested=False)
        fitted = selection.method.fit_final(selection.rows.design, np.array([selection.value]), 0).fitted
        test = self.prepared.test
        metrics = None
        if test:
            metrics = measure(test.scored(selection.rows.pipeline(fitted)), self.prepared.scorer, test.classes)
        return _WholeFit(selection.method.setting(selection.value), metrics)


class Ranking:
    """Gathers a comparison's batches, which come in order."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._losses: dict[int | None, list[Floats]] = {}
        self._whole_fits: dict[int | None, _WholeFit] = {}
        self._refusals: dict[int, InvalidInput] = {}
        rows = comparison.folds.scored_rows
        weights = comparison.prepared.train.weights
        self._weights = None if weights is None else weights[rows]
        self._fold_of_row = comparison.folds.of_row[rows]

    def add(self, index: int, outcome: Floats | _WholeFit | InvalidInput) -> None:
        entry = self._comparison.batches[index].entry
        if isinstance(outcome, InvalidInput):
            self._refusals.setdefault(entry or 0, outcome)
        elif isinstance(outcome, _WholeFit):
            self._whole_fits[entry] = outcome
        else:
            self._losses.setdefault(entry, []).append(outcome)

    def result(self) -> dict[str, Any]:
        comparison = self._comparison
        entries = [entry for entry in range(len(comparison.fits)) if entry not in self._refusals]
        if not entries:
            raise self._refusals[0]
        losses = {entry: np.concatenate(self._losses[entry]) for entry in entries}
        ranked = sorted(entries, key=lambda entry: np.nan_to_num(self._mean(losses[entry]), nan=np.inf))
        best = losses[ranked[0]]
        baseline = np.concatenate(self._losses[None])
        return ComparisonResult(
            rows=[self._row(rank, entry, losses[entry], best) for rank, entry in enumerate(ranked, start=1)],
            baseline=defined(self._mean(baseline)),
            notes=self._notes(best, baseline),
            folds=len(comparison.folds.held_out),
            seed=comparison.prepared.scorer.cv.seed,
        ).model_dump(mode="json")

    def _row(self, rank: int, entry: int, losses: Floats, best: Floats) -> ComparisonRow:
        fit = self._comparison.fits[entry]
        metric = self._comparison.prepared.scorer.metric
        whole_fit = self._whole_fits[entry]
        return ComparisonRow(
            rank=rank,
            method=self._comparison.entries[entry] | whole_fit.setting,
            tuned=not fit.method.is_fixed,
            test=whole_fit.test,
            metric=metric,
            cv_error=defined(self._mean(losses)),
            difference=defined(self._mean(losses - best)),
            se=ComparisonErrors(cv_error=self._standard_error(losses), difference=self._standard_error(losses - best)),
            rmse=defined(np.sqrt(self._mean(losses))) if metric == "mse" else None,
            spec=fit,
        )

    def _notes(self, best: Floats, baseline: Floats) -> list[Note]:
        prepared = self._comparison.prepared
        notes = list(prepared.notes)
        for entry, refusal in self._refusals.items():
            kind = self._comparison.fits[entry].method.kind
            notes.append(Note(code=refusal.code, message=f"Entry {entry + 1} ({kind}) is not ranked: {refusal.detail}"))
        explains_all = self._mean(best) < (1 - leaks.PERFECT_R2) * self._mean(baseline)
        is_nearly_perfect = prepared.task == "regression" and explains_all
        notes += leaks.leak_notes(prepared.train, is_nearly_perfect=is_nearly_perfect)
        if self._mean(baseline - best) <= (self._standard_error(baseline - best) or 0):
            notes.append(NO_GAIN)
        return notes

    def _mean(self, losses: Floats) -> float:
        return mean(losses, self._weights)

    def _standard_error(self, losses: Floats) -> float | None:
        return cv_standard_error(losses, self._weights, self._fold_of_row)
