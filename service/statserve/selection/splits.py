"""One method's fits on each training part, exactly as if they were made by hand."""

from dataclasses import replace

from statserve.methods.base import Method
from statserve.numerics.arrays import Floats
from statserve.preprocessing.design import FoldDesigns
from statserve.preprocessing.steps.planning import design_shape
from statserve.preprocessing.training import TrainingData
from statserve.selection.cross_validation import CvLosses, FoldFit, cross_validate, from_left_out_scores
from statserve.selection.folds import Folds
from statserve.selection.pipeline import Pipeline, Preprocessed
from statserve.selection.scoring import Scorer

THREADED_SECONDS = 2e-3  # a quicker fit is not worth a thread
KEPT_COEFFICIENTS = 2**22  # of all the folds' paths


class Split:
    """Every step is refitted in every fold, except where all of them show that they would learn the same.

    Such a fold shares the whole's design matrix, and may take the shortcuts that this allows.
    """

    def __init__(self, method: Method, data: TrainingData, folds: Folds, scorer: Scorer) -> None:
        self.method = method
        self.data = data
        self.folds = folds
        self._scorer = scorer
        self._kept: dict[tuple[int, float], tuple[Pipeline, int]] = {}  # a fit and its point, by fold and value
        whole = Preprocessed.of(data, method.encoding)
        self._shared = {
            fold
            for fold in folds.held_out
            if all(step.unchanged_without(data, folds.not_training(fold)) for step in whole.steps)
        }
        pools_moments = method.from_moments and bool(self._shared)
        self._designs = FoldDesigns(whole.design, folds.of_row, ordered=folds.ordered, from_moments=pools_moments)
        self.whole = replace(whole, design=self._designs.whole)

    def cross_validate(self, grid: Floats, *, keep_scores: bool) -> CvLosses:
        data = self.data
        every_row_alone = len(self._shared) == len(data)
        if every_row_alone and data.transform is None and data.exposure is None:
            scores = self.method.leave_one_out(self.whole.design, grid)
            if scores is not None:
                return from_left_out_scores(scores, data, self.folds, self._scorer)
        shape = design_shape(data.formula, self.method.encoding, len(data), data.family)
        return cross_validate(
            lambda fold: self._fit(fold, grid, keep_scores=keep_scores),
            data,
            self.folds,
            self._scorer,
            points=len(grid),
            keep_scores=keep_scores,
            threads=self.method.effort(shape, int(self.folds.sizes[-1])) > THREADED_SECONDS,
        )

    def _fit(self, fold: int, grid: Floats, *, keep_scores: bool) -> FoldFit:
        """Small paths are kept, so that the chosen point's scores need no second fit."""
        if len(grid) == 1 and (kept := self._kept.get((fold, grid[0]))):
            pipeline, point = kept
            return FoldFit(replace(pipeline, path=pipeline.path.at(point)))
        pipeline = self._training(fold).fit(self.method, grid)
        is_small = not pipeline.path.neighbors and pipeline.path.effort * len(self.folds.held_out) <= KEPT_COEFFICIENTS
        if is_small and not keep_scores:
            self._kept.update({(fold, value): (pipeline, point) for point, value in enumerate(grid.tolist())})
        # Moments give squared errors, but not their spread, which the one-standard-error rule needs.
        from_moments = not keep_scores and self._scorer.metric == "mse" and self._scorer.cv.rule == "min"
        if from_moments and fold in self._shared:
            return FoldFit(pipeline, self._designs.squared_errors(fold, pipeline.path))
        return FoldFit(pipeline)

    def _training(self, fold: int) -> Preprocessed:
        if fold in self._shared:
            return replace(self.whole, design=self._designs.training(fold))
        return Preprocessed.of(self.data.take(self.folds.training(fold)), self.method.encoding)
