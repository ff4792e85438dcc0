"""Why a model predicted as it did: contributions that add up to each prediction."""

from dataclasses import dataclass

import numpy as np

from statserve.errors import InvalidInput
from statserve.insights.attribution import attribution_of, class_of, output_of
from statserve.insights.results import Scale
from statserve.models.model import Model
from statserve.numerics.arrays import Floats, Ints
from statserve.values import Label


@dataclass(slots=True)
class Explanation:
    scale: Scale
    label: Label | list[Label] | None
    baseline: float | Floats
    names: list[str]
    contributions: Floats  # names × rows


def check_explainable(model: Model) -> None:
    if model.pipeline.path.neighbors:
        detail = (
            "A knn prediction is no sum of columns' contributions. POST the same rows to /neighbors for the training"
            " rows behind it, or GET /effects for each column's average effect."
        )
        raise InvalidInput("wrong_method", detail)


def explain_values(
    model: Model, values: Floats, exposures: Floats | None, label: str | None, predicted: list[Label] | Floats
) -> Explanation:
    """Of a block of rows. With more than two classes and no `label`, each row's `predicted` class is explained."""
    attribution = attribution_of(model)
    contributions = attribution.contributions(values)
    classes = model.schema.classes or []
    names = attribution.names
    explained: Label | list[Label] | None
    baseline: float | Floats
    if label is None and len(classes) > 2:
        assert isinstance(predicted, list)
        outputs = _indices(predicted, classes)
        explained = predicted
        baseline = attribution.baseline[outputs]
        by_name = contributions[np.arange(len(values)), :, outputs].T
    else:
        output = 0 if label is None else output_of(model, label)
        explained = class_of(model, output)
        baseline = float(attribution.baseline[output])
        by_name = contributions[:, :, output].T
    if exposures is not None:
        names = [*names, f"log({model.schema.exposure})"]
        with np.errstate(divide="ignore"):
            by_name = np.vstack([by_name, np.log(exposures)])
    return Explanation(attribution.scale, explained, baseline, names, np.ascontiguousarray(by_name))


def joined(parts: list[Explanation]) -> Explanation:
    """Of successive blocks of rows."""
    whole = parts[0]
    if len(parts) > 1:
        whole.contributions = np.concatenate([part.contributions for part in parts], axis=1)
        if isinstance(whole.label, list):
            whole.baseline = np.hstack([part.baseline for part in parts])
            whole.label = [label for part in parts if isinstance(part.label, list) for label in part.label]
    return whole


def _indices(labels: list[Label], classes: list[Label]) -> Ints:
    index = {label: k for k, label in enumerate(classes)}
    return np.array([index[label] for label in labels])
