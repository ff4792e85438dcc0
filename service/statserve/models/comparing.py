"""Ranking methods on the same folds. A method that tunes itself does so inside each training part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from statserve.errors import InvalidInput
from statserve.methods import AnyMethod
from statserve.methods.base import Method
from statserve.methods.paths import Path, Scores
from statserve.models.cautions import PERFECT_R2, POSSIBLE_LEAK
from statserve.models.model import score
from statserve.models.preparing import Prepared, memory_needed, prepare
from statserve.models.specs import TrainingSpec
from statserve.numerics.arrays import lazy
from statserve.preprocessing.encoding import Preprocessor
from statserve.preprocessing.sample import TrainingData
from statserve.runtime.control import checkpoint
from statserve.runtime.threads import blocks
from statserve.selection.folds import Folds, divide
from statserve.selection.metrics import measure, standard_error
from statserve.selection.tuning import check, settle
from statserve.settings import limits
from statserve.tables.table import Table
from statserve.values import Note, defined

BASELINE = -1
NO_GAIN = Note(
    code="no_better_than_baseline",
    message="No method beats the baseline, which uses no features, by a standard error. These features say little.",
)


class ComparisonSpec(TrainingSpec):
    methods: list[AnyMethod] = Field(min_length=1, max_length=100)


@dataclass(frozen=True)
class Comparison:
    """A batch is some folds of one method, or with no folds its fit on all training rows. The baseline comes last."""

    methods: list[Method]
    prepared: Prepared
    folds: Folds

    @staticmethod
    def of(table: Table, spec: ComparisonSpec, test_table: Table | None) -> "Comparison":
        prepared = prepare(table, spec, spec.methods, test_table)
        folds = divide(prepared.train, prepared.scorer.cv)
        for method in spec.methods:
            check(method, prepared.train, folds)
        count = len(folds.held_out)
        fits = sum((count + 1) * (1 if method.is_fixed else count * len(method.variants())) for method in spec.methods)
        limits().check("max_fits", fits, "fits, counting the folds within folds", "Use fewer folds.")
        return Comparison(list(spec.methods), prepared, folds)

    @property
    def memory(self) -> int:
        train = self.prepared.train
        return memory_needed(self.methods, train.features, len(train), train.n_classes)

    @property
    def total(self) -> int:
        return len(self.batches)

    @lazy
    def batches(self) -> list[tuple[int, range]]:
        held_out = self.folds.held_out
        shares = [held_out[block] for block in blocks(len(held_out), -(-len(held_out) // 20))]
        own = [(m, share) for m in range(len(self.methods)) for share in (range(0), *shares)]
        return [*own, (BASELINE, held_out)]

    def run(self, index: int) -> Any:
        """The folds' summed losses, or the whole fit's figures, or why the method cannot be fitted."""
        m, folds = self.batches[index]
        if m == BASELINE:
            return [self._without_features(fold) for fold in folds]
        method, sample, scorer = self.methods[m], self.prepared.train, self.prepared.scorer
        try:
            if not folds:
                return self._whole(method)
            sums = []
            for fold in folds:
                checkpoint()
                preprocessor, path = self._fitted(method, sample.take(self.folds.training(fold)))
                rows = self.folds.rows(fold)
                sums.append(float(scorer.losses(score(preprocessor, path, sample.values[rows]), sample.y[rows]).sum()))
        except InvalidInput as refusal:
            return refusal
        return sums

    def _without_features(self, fold: int) -> float:
        """The summed loss of predicting the training part's mean, or its shares of the classes."""
        checkpoint()
        sample = self.prepared.train
        y, K = sample.y[self.folds.training(fold)], sample.n_classes
        guess = np.bincount(y.astype(np.int64), minlength=K) / len(y) if K else y.mean(keepdims=True)
        targets, counts = np.unique(sample.y[self.folds.rows(fold)], return_counts=True)
        return float(counts @ self.prepared.scorer.losses(Scores(np.tile(guess, (len(targets), 1, 1))), targets)[:, 0])

    def _fitted(self, method: Method, sample: TrainingData) -> tuple[Preprocessor, Path]:
        if method.is_fixed:
            check(method, sample, None)
        variant, value, design = settle(method, sample, self.prepared.scorer)
        return sample.preprocessed(variant.encoding)[0], variant.fit(design, np.array([value]))

    def _whole(self, method: Method) -> dict[str, Any]:
        variant, value, design = settle(method, self.prepared.train, self.prepared.scorer)
        fitted = variant.fit_final(design, np.array([value], dtype=float), 0).fitted
        figures: dict[str, Any] = {"method": method.model_dump(exclude_unset=True) | variant.setting(value)}
        if test := self.prepared.test:
            scores = score(self.prepared.train.preprocessed(variant.encoding)[0], fitted, test.values)
            figures["test"] = measure(scores, test.y, test.classes, self.prepared.scorer.costs).model_dump()
        return figures

    def gatherer(self) -> "Ranking":
        return Ranking(self)


class Ranking:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._rows: list[dict[str, Any]] = [
            {"rank": None, "method": method.model_dump(exclude_unset=True), "tuned": not method.is_fixed}
            for method in comparison.methods
        ]
        self._sums: list[list[float]] = [[] for _ in range(len(comparison.methods) + 1)]
        self._refusals: dict[int, InvalidInput] = {}

    def add(self, index: int, outcome: Any) -> None:
        m = self._comparison.batches[index][0]
        if isinstance(outcome, InvalidInput):
            self._refusals.setdefault(m, outcome)
        elif isinstance(outcome, dict):
            self._rows[m] |= outcome
        else:
            self._sums[m] += outcome

    def result(self) -> dict[str, Any]:
        comparison, scorer = self._comparison, self._comparison.prepared.scorer
        counts = comparison.folds.sizes[comparison.folds.held_out.start :]
        sums = {m: np.array(each) for m, each in enumerate(self._sums[:BASELINE]) if m not in self._refusals}
        if not sums:
            raise self._refusals[0]
        ranked = sorted(sums, key=lambda m: np.nan_to_num(sums[m].sum(), nan=np.inf))
        rows = []
        for rank, m in enumerate(ranked, start=1):
            error, gaps = sums[m].sum() / counts.sum(), sums[m] - sums[ranked[0]]
            figures = {
                "rank": rank,
                "metric": scorer.metric,
                "cv_error": defined(error),
                "difference": defined(gaps.sum() / counts.sum()),
                "se": {"cv_error": standard_error(sums[m] / counts), "difference": standard_error(gaps / counts)},
            }
            if scorer.metric == "mse":
                figures["rmse"] = defined(np.sqrt(error))
            rows.append(self._rows[m] | figures)
        notes = comparison.prepared.notes + [
            Note(code=refusal.code, message=f"{comparison.methods[m].kind} is not ranked: {refusal.detail}")
            for m, refusal in self._refusals.items()
        ]
        train = comparison.prepared.train
        if not train.n_classes and sums[ranked[0]].sum() / counts.sum() < (1 - PERFECT_R2) * train.y.var():
            notes.append(POSSIBLE_LEAK)
        gains = (baseline := np.array(self._sums[BASELINE])) - sums[ranked[0]]
        if gains.sum() / counts.sum() <= (standard_error(gains / counts) or 0):
            notes.append(NO_GAIN)
        return {
            "rows": rows,
            "baseline": defined(baseline.sum() / counts.sum()),
            "notes": [note.model_dump() for note in notes],
            "folds": len(counts),
            "seed": scorer.cv.seed,
        }
