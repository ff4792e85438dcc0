"""A fit's parts for rows of values, divided up so that each means what a reader takes it to mean."""

from collections.abc import Sequence

import numpy as np

from statserve.methods.parts import Parts
from statserve.numerics.arrays import Floats
from statserve.preprocessing.preprocessor import Preprocessor
from statserve.preprocessing.schema import UNSEEN, Feature
from statserve.runtime.threads import blocks

STACKED_ROWS = 256  # up to this many are encoded at once, which costs little more than one


class Contributions:
    """Two things in a sum of parts are arbitrary, and are settled here.

    A product a·b holds main effects that depend on where a and b have their zeros. So what it adds along one feature,
    with the others at their averages, is moved to that feature's own part.

    Adding the same to every class's log-odds changes nothing. So each is measured from the mean over the classes.
    """

    def __init__(self, parts: Parts, preprocessor: Preprocessor, features: Sequence[Feature]) -> None:
        self.parts = parts
        self._preprocessor = preprocessor
        self._is_multinomial = parts.link == "logistic" and len(parts.intercepts) > 1
        self.intercepts = self._identified(parts.intercepts)
        # The steps fill a gap, or a level that they did not see, with the training average.
        self._average_row = np.array([np.nan if feature.levels is None else UNSEEN for feature in features])

        places = {frozenset(group): place for place, group in enumerate(parts.groups)}
        self._main_part = {group[0]: place for place, group in enumerate(parts.groups) if len(group) == 1}
        self.products: dict[int, list[int]] = {}  # for a feature, the parts that multiply it by others
        for group in {frozenset(term.features) for term in preprocessor.columns.terms if term.kind == "interaction"}:
            if len(group) > 1 and group in places:
                for j in group & self._main_part.keys():
                    self.products[j] = sorted([*self.products.get(j, []), places[group]])

    def of(self, values: Floats) -> Floats:
        """Rows × groups × m, in a new array."""
        contributions = self._raw(values)
        multiplied = sorted(self.products)
        for block in blocks(len(multiplied), max(STACKED_ROWS // len(values), 1)):
            self._move_main_effects(values, multiplied[block], contributions)
        return self._identified(contributions)

    def _move_main_effects(self, values: Floats, features: list[int], contributions: Floats) -> None:
        alone = np.tile(self._average_row, (len(features), len(values), 1))
        for i, j in enumerate(features):
            alone[i, :, j] = values[:, j]
        stacked = self._raw(alone.reshape(-1, values.shape[1])).reshape(len(features), *contributions.shape)
        for j, with_j_alone in zip(features, stacked, strict=True):
            for product in self.products[j]:
                contributions[:, product] -= with_j_alone[:, product]
                contributions[:, self._main_part[j]] += with_j_alone[:, product]

    def _raw(self, values: Floats) -> Floats:
        return self.parts.contributions(self._preprocessor.transform(values))

    def _identified(self, linear: Floats) -> Floats:
        return np.asarray(linear - linear.mean(axis=-1, keepdims=True)) if self._is_multinomial else linear
