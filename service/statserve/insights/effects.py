"""What matters to a model, and how: each column's curve or levels, and each pair's map."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from statserve.insights.attribution import (
    Attribution,
    ExactAttribution,
    PartialDependence,
    attribution_of,
    class_of,
    output_of,
    training_quantiles,
)
from statserve.insights.results import Effect, Effects
from statserve.methods.parts import column_groups
from statserve.models.model import Model
from statserve.numerics.arrays import FLOAT_BYTES, Floats
from statserve.numerics.design import DesignMatrix
from statserve.preprocessing.schema import Feature
from statserve.runtime.control import checkpoint, reserve
from statserve.runtime.threads import blocks
from statserve.values import Label

BAND_LEVEL = 0.95
EVEN_POINTS = 25
QUANTILE_STEP = 4  # of the profile's quantiles, every so many are drawn at
MAP_SIDES = (30, 30, 3)  # the most values of each feature of a pair or triple
FEW_VALUES = 12  # a number with no more distinct quantiles than this is held at those alone
BLOCK_VALUES = 2**20
EPOCH = datetime(1970, 1, 1)


def effects(model: Model, label: str | None = None, limit: int | None = None) -> Effects:
    """Of more than two classes, each column is shown for the class that it moves most, unless `label` names one."""
    attribution = attribution_of(model)
    importance = attribution.importance
    is_one_output = label is not None or importance.shape[1] == 1
    output = 0 if label is None else output_of(model, label)
    outputs = np.full(len(importance), output) if is_one_output else importance.argmax(axis=1)
    sizes = importance[np.arange(len(importance)), outputs]
    ranked = np.argsort(-sizes, kind="stable")[:limit].tolist()
    curves = _Curves(model, attribution, ranked)
    return Effects(
        model=model.info.id,
        scale=attribution.scale,
        label=class_of(model, output) if is_one_output else None,
        baseline=attribution.baseline[output] if is_one_output else None,
        rows=[curves.effect(group, int(outputs[group])) for group in ranked],
    )


class _Curves:
    def __init__(self, model: Model, attribution: Attribution, wanted: list[int]) -> None:
        self._model = model
        self._attribution = attribution
        self._features = model.schema.features
        self._quantiles = training_quantiles(model)
        self._grids = {j: self._grid(j) for group in wanted for j in attribution.groups[group]}

    def effect(self, group: int, output: int) -> Effect:
        checkpoint()
        indices = self._attribution.groups[group]
        features = [self._features[j] for j in indices]
        shape: dict[str, Any] = {"values": [], "effect": []}
        if len(indices) == 1:
            shape = self._curve(group, output)
        elif len(indices) <= len(MAP_SIDES):
            shape = self._map(group, output)
        return Effect(
            column=self._attribution.names[group],
            importance=self._attribution.importance[group, output],
            label=class_of(self._model, output),
            features=[feature.name for feature in features],
            types=[feature.type for feature in features],
            **shape,
        )

    def _curve(self, group: int, output: int) -> dict[str, Any]:
        (j,) = self._attribution.groups[group]
        feature = self._features[j]
        grid = self._grids[j]
        along = self._along_every_grid[:, group, output]
        effect = along[: len(grid)]
        curve: dict[str, Any] = {"values": _labels(feature, grid), "effect": effect.tolist()}
        if feature.levels is None and self._accepts_gap(feature):
            curve["missing"] = along[-1]
        if (margin := self._margin(group, output, effect)) is not None:
            curve["lower"] = (effect - margin).tolist()
            curve["upper"] = (effect + margin).tolist()
        return curve

    def _map(self, group: int, output: int) -> dict[str, Any]:
        indices = self._attribution.groups[group]
        grids = [_thinned(self._grids[j], side) for j, side in zip(indices, MAP_SIDES, strict=False)]
        mesh = np.meshgrid(*grids, indexing="ij")
        values = np.zeros((mesh[0].size, len(self._features)))
        values[:, indices] = np.column_stack([axis.ravel() for axis in mesh])
        effect = np.concatenate([part[:, group, output] for part in map(self._contributions, self._blocks(values))])
        labels = [_labels(self._features[j], grid) for j, grid in zip(indices, grids, strict=True)]
        axes: dict[str, Any] = dict(zip(("values", "second_values", "third_values"), labels, strict=False))
        return axes | {"effect": effect.reshape(mesh[0].shape).tolist()}

    @cached_property
    def _held(self) -> Floats:
        """No feature's part depends on another's value, so each column runs along its own grid. Gaps come last."""
        values = np.zeros((max(map(len, self._grids.values())) + 1, len(self._features)))
        for j, grid in self._grids.items():
            values[: len(grid), j] = grid
            if self._features[j].levels is None:
                values[-1, j] = np.nan
        return values

    @cached_property
    def _held_design(self) -> DesignMatrix:
        return self._model.pipeline.preprocessor.transform(self._held)

    @cached_property
    def _along_every_grid(self) -> Floats:
        _reserve_values(len(self._held) * self._attribution.importance.size)
        return np.concatenate(list(map(self._contributions, self._blocks(self._held))))

    def _blocks(self, values: Floats) -> list[Floats]:
        width = self._model.pipeline.preprocessor.p * self._attribution.importance.shape[1]
        return [values[rows] for rows in blocks(len(values), BLOCK_VALUES // width + 1)]

    def _contributions(self, values: Floats) -> Floats:
        checkpoint()
        return np.nan_to_num(self._attribution.contributions(values))

    def _grid(self, j: int) -> Floats:
        """Even steps over the training range, and more points where the rows are."""
        feature = self._features[j]
        if isinstance(self._attribution, PartialDependence):
            return self._attribution.knots[j]
        if feature.levels is not None:
            return np.arange(len(feature.levels), dtype=float)
        low, high = feature.range or (0.0, 0.0)
        even = np.linspace(low, high, EVEN_POINTS)
        if (quantiles := self._quantiles.get(feature.name)) is None:
            return np.unique(even)
        observed = np.unique([low, *quantiles.clip(low, high), high])
        if len(observed) <= FEW_VALUES:
            return observed
        if np.array_equal(observed, observed.round()):
            even = even.round()
        return np.union1d(even, observed[::QUANTILE_STEP])

    def _accepts_gap(self, feature: Feature) -> bool:
        schema = self._model.schema
        return any(map(schema.accepts_gap, schema.derivations.sources([feature.source])))

    def _margin(self, group: int, output: int, effect: Floats) -> Floats | None:
        """From the fit itself, from least squares' covariance, or from the standard error of a lone coefficient."""
        if not isinstance(self._attribution, ExactAttribution):
            return None
        if self._attribution.groups[group][0] in self._attribution.uncentred.products:
            return None
        tail = (1 + BAND_LEVEL) / 2
        X = self._held_design.take(slice(len(effect)))
        if (errors := self._attribution.uncentred.parts.standard_errors(group, X)) is not None:
            return np.asarray(special.ndtri(tail) * errors[:, output])
        if not self._coefficient_errors or self._attribution.importance.shape[1] > 1:
            return None
        columns = self._columns_of_group[group]
        if exact := self._model.intervals.exact:
            deviations = self._held_dense[: len(effect), columns] - exact.centre[columns]
            errors = exact.sd * np.linalg.norm(deviations @ exact.root[columns], axis=1)
            return np.asarray(special.stdtrit(exact.df, tail) * errors)
        names = [self._model.pipeline.preprocessor.columns.names[column] for column in columns]
        if len(names) > 1 or names[0] not in self._coefficient_errors:
            return None
        return np.asarray(special.ndtri(tail) * np.abs(effect) * self._coefficient_errors[names[0]])

    @cached_property
    def _held_dense(self) -> Floats:
        _reserve_values(len(self._held) * self._model.pipeline.preprocessor.p)
        return self._held_design.dense()

    @cached_property
    def _columns_of_group(self) -> list[list[int]]:
        groups, group_of_column = column_groups(self._model.pipeline.preprocessor.columns)
        columns: list[list[int]] = [[] for _ in groups]
        for column, group in enumerate(group_of_column.tolist()):
            columns[group].append(column)
        return columns

    @cached_property
    def _coefficient_errors(self) -> dict[str, float]:
        """Each standard error over the size of its coefficient."""
        terms = self._model.summary.terms
        return {term.term: term.std_error / abs(term.estimate) for term in terms if term.std_error and term.estimate}


def _reserve_values(count: int) -> None:
    reserve(2 * FLOAT_BYTES * count)  # the blocks, and the whole


def _thinned(grid: Floats, most: int) -> Floats:
    """The middles of equal stretches, so that a triple's few slices are not at the extremes."""
    return grid if len(grid) <= most else grid[((np.arange(most) + 0.5) * len(grid) / most).astype(np.int64)]


def _labels(feature: Feature, grid: Floats) -> list[Label]:
    values: list[Label] = grid.tolist()
    if feature.levels is not None:
        return [feature.levels[int(value)] for value in values]
    if feature.type == "boolean":
        return list(map(bool, values))
    return [iso_date(float(value)) for value in values] if feature.type == "date" else values


def iso_date(days: float) -> str:
    """Of days since 1970."""
    return (EPOCH + timedelta(days=days)).isoformat(timespec="seconds").removesuffix("T00:00:00")
