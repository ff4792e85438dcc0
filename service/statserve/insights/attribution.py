"""How much each feature adds to the average prediction: exactly for a sum of parts, or else by partial dependence."""

from abc import ABC, abstractmethod

import numpy as np

from statserve.errors import Conflict, InvalidInput
from statserve.insights.results import Scale
from statserve.methods.parts import Link, Parts
from statserve.models.contributions import Contributions
from statserve.models.model import Model
from statserve.models.profile import TrainingProfile
from statserve.numerics.arrays import Floats
from statserve.preprocessing.schema import UNSEEN
from statserve.runtime.control import checkpoint
from statserve.selection.decisions import class_index
from statserve.values import Label

DEPENDENCE_EFFORT = 10**9  # of arithmetic, which takes up to a second
DEPENDENCE_KNOTS = 17
DEPENDENCE_LEVELS = 30
FEWEST_BACKGROUND_ROWS = 4
MOST_BACKGROUND_ROWS = 200
MICROSECONDS_PER_DAY = 86_400e6

_SCALES: dict[Link, Scale] = {"identity": "response", "log": "log", "logistic": "log_odds", "simplex": "probability"}


class Attribution(ABC):
    """For m outputs: 1, or one for each of more than two classes. Of two, it is about the second."""

    link: Link
    groups: list[tuple[int, ...]]  # the features behind each contribution
    baseline: Floats  # m
    importance: Floats  # groups × m

    def __init__(self, model: Model, link: Link, groups: list[tuple[int, ...]]) -> None:
        self.link = link
        self.groups = groups
        self.names = [":".join(model.schema.names[j] for j in group) for group in groups]
        self.scale = _SCALES[link]
        self._pipeline = model.pipeline

    @abstractmethod
    def contributions(self, values: Floats) -> Floats:
        """Rows × groups × m, measured from the training average."""


class ExactAttribution(Attribution):
    def __init__(self, model: Model, profile: TrainingProfile, parts: Parts) -> None:
        super().__init__(model, parts.link, parts.groups)
        assert profile.part_means is not None
        assert profile.part_sds is not None
        self.uncentred = Contributions(parts, model.pipeline.preprocessor, model.schema.features)
        self.baseline = self.uncentred.intercepts + profile.part_means.sum(axis=0)
        self.importance = profile.part_sds
        self._means = profile.part_means

    def contributions(self, values: Floats) -> Floats:
        parts = self.uncentred.of(values)
        parts -= self._means
        return parts


class PartialDependence(Attribution):
    """The mean prediction for some training rows, with one feature held at a value (Friedman, 2001).

    It is worked out at a few knots, and joined by straight lines. A rare level has no effect.
    """

    def __init__(self, model: Model, profile: TrainingProfile) -> None:
        features = model.schema.features
        super().__init__(model, "simplex" if model.schema.classes else "identity", [(j,) for j in range(len(features))])
        assert profile.background is not None
        assert profile.background_gaps is not None
        rows = np.where(profile.background_gaps > 0, np.nan, profile.background)
        self._outputs = slice(1, None) if len(profile.mean_scores) == 2 else slice(None)
        self._is_category = [feature.levels is not None for feature in features]
        self.knots = [_knots(column, is_category=flag) for column, flag in zip(rows.T, self._is_category, strict=True)]
        affordable = DEPENDENCE_EFFORT // (model.effort * sum(len(knots) + 1 for knots in self.knots))
        background = rows[: int(np.clip(affordable, FEWEST_BACKGROUND_ROWS, MOST_BACKGROUND_ROWS))]

        self._curves = [self._curve(background, j) for j in range(len(features))]
        for j, curve in enumerate(self._curves):
            curve -= self._interpolated(j, rows[:, j], default=curve.mean(axis=0)).mean(axis=0)
        self.baseline = profile.mean_scores[self._outputs]
        self.importance = np.array([self._interpolated(j, rows[:, j]).std(axis=0) for j in range(len(features))])

    def contributions(self, values: Floats) -> Floats:
        return np.stack([self._interpolated(j, column) for j, column in enumerate(values.T)], axis=1)

    def _curve(self, background: Floats, j: int) -> Floats:
        """At each knot, and last at a gap or a new level."""
        checkpoint()
        knots = np.append(self.knots[j], UNSEEN if self._is_category[j] else np.nan)
        held = np.tile(background, (len(knots), 1))
        held[:, j] = knots.repeat(len(background))
        scores = self._pipeline.score(held).values[:, 0, self._outputs]
        return np.asarray(scores.reshape(len(knots), len(background), -1).mean(axis=1))

    def _interpolated(self, j: int, column: Floats, default: Floats | float = 0.0) -> Floats:
        knots = self.knots[j]
        curve = self._curves[j]
        effects = np.column_stack([np.interp(column, knots, output[:-1]) for output in curve.T])
        if self._is_category[j]:
            effects[~np.isin(column, knots)] = default
        else:
            effects[np.isnan(column)] = curve[-1]
        return effects


def attribution_of(model: Model) -> Attribution:
    profile = profile_of(model)
    attribution: Attribution | None = profile.memo.get("attribution")
    if attribution is None:
        parts = model.pipeline.path.parts(model.pipeline.preprocessor.columns)
        attribution = PartialDependence(model, profile) if parts is None else ExactAttribution(model, profile, parts)
        profile.memo["attribution"] = attribution
    return attribution


def profile_of(model: Model) -> TrainingProfile:
    if model.profile is None:
        detail = (
            "This model was stored by statserve 0.1.0, which kept no summary of its training rows."
            " Fit it again: its `spec` can be posted to /v1/models."
        )
        raise Conflict("no_training_profile", detail)
    return model.profile


def training_quantiles(model: Model) -> dict[str, Floats]:
    """Of each input that is no category. A date's are in days, as a feature's values are."""
    types = {name: kind for name, kind in model.schema.inputs.items() if kind != "category"}
    quantiles = zip(types, profile_of(model).inputs.numbers.quantiles, strict=True)
    return {name: each / MICROSECONDS_PER_DAY if types[name] == "date" else each for name, each in quantiles}


def output_of(model: Model, label: str) -> int:
    """The output that is about a class that a request names."""
    classes = model.schema.classes
    if classes is None:
        raise InvalidInput("wrong_task", "class is for a classifier, and this is a regression. Leave it out.")
    k = class_index("class", label, classes)
    if len(classes) > 2:
        return k
    if k != len(classes) - 1:
        detail = "Of two classes, figures are about the positive one; the other's are the same with the sign changed."
        raise InvalidInput("wrong_task", detail)
    return 0


def class_of(model: Model, output: int) -> Label | None:
    """The class that an output is about. Of two classes there is one output, about the positive one."""
    classes = model.schema.classes
    return None if classes is None else classes[output if len(classes) > 2 else -1]


def _knots(column: Floats, *, is_category: bool) -> Floats:
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if is_category:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:DEPENDENCE_LEVELS]])
    if len(distinct) <= DEPENDENCE_KNOTS:
        return distinct if len(distinct) else np.zeros(1)
    return np.unique(np.nanquantile(column, np.linspace(0, 1, DEPENDENCE_KNOTS)))
