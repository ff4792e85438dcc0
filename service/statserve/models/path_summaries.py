"""What a model keeps of every complexity that was tried."""

from dataclasses import dataclass, field

import numpy as np

from statserve.methods.base import FitSummary
from statserve.methods.paths import Path
from statserve.models.info import Setting
from statserve.numerics.arrays import Floats
from statserve.preprocessing.design import Design
from statserve.preprocessing.training import TrainingData
from statserve.selection.pipeline import Preprocessed
from statserve.selection.tuning import Curve, Selection
from statserve.values import defined, require


@dataclass(frozen=True)
class PathSummary:
    """One variant's part of the path."""

    settings: list[Setting]
    terms: list[str]
    estimates: Floats | None  # points × (1 + p) × m, the intercept first
    scales: Floats | None  # the terms' training sd
    errors: list[float | None]
    standard_errors: list[float | None]
    chosen: int | None
    measures: dict[str, list[float | None]] = field(default_factory=dict)  # such as df or fraction, at each point

    def check(self, n_outputs: int) -> None:
        points = len(self.settings)
        lengths = {len(each) for each in (self.errors, self.standard_errors, *self.measures.values())}
        require(points and lengths == {points}, "its path is ragged")
        require(self.chosen is None or 0 <= self.chosen < points, "its path lacks the chosen point")
        if self.estimates is not None:
            require(self.estimates.shape == (points, 1 + len(self.terms), n_outputs), "its path does not fit")
            require(self.scales is not None and self.scales.shape == (len(self.terms),), "its path does not fit")


def summarize_paths(selection: Selection, fit: FitSummary, data: TrainingData, se: float | None) -> list[PathSummary]:
    """`se` is the chosen point's, which its rows give even where the others' came from moments."""
    summaries = []
    for curve in selection.curves:
        if curve is selection.chosen:
            summary = _summary(curve, selection.rows.design, fit.path, selection.index)
            summary.standard_errors[selection.index] = se
            summary.measures.update({name: list(map(defined, each)) for name, each in fit.path_measures.items()})
        else:
            design = Preprocessed.of(data, curve.method.encoding).design
            summary = _summary(curve, design, curve.method.fit(design, curve.grid), None)
        summaries.append(summary)
    return summaries


def _summary(curve: Curve, design: Design, path: Path, chosen: int | None) -> PathSummary:
    estimates = path.estimates(design.columns)
    unknown = np.full(len(curve.grid), np.nan)
    return PathSummary(
        settings=[curve.method.setting(value) for value in curve.grid],
        terms=design.columns.names,
        estimates=None if estimates is None else np.nan_to_num(estimates),
        scales=None if estimates is None else design.sd,
        errors=list(map(defined, curve.losses.errors if curve.losses else unknown)),
        standard_errors=list(map(defined, curve.losses.standard_errors if curve.losses else unknown)),
        chosen=chosen,
    )
