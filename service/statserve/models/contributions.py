"""A fit's parts for rows of values, divided up so that each means what a reader takes it to mean."""

from collections.abc import Sequence

import numpy as np

from statserve.methods.parts import Parts
from statserve.numerics.arrays import Floats
from statserve.preprocessing.preprocessor import Preprocessor
from statserve.preprocessing.schema import UNSEEN, Feature
from statserve.runtime.threads import blocks

STACKED_VALUES = 2**19  # of the design matrix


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
        interactions = [term for term in preprocessor.columns.terms if term.kind == "interaction"]
        for group in dict.fromkeys(frozenset(term.features) for term in interactions):
            if len(group) > 1 and group in places:
                for j in sorted(group & self._main_part.keys()):
                    self.products.setdefault(j, []).append(places[group])
        # The versions of a row that are encoded together: the row itself, and each of those features alone.
        indices = np.arange(len(features))
        self._kept = np.array([indices >= 0, *(indices == j for j in self.products)])[:, np.newaxis]

    def of(self, values: Floats) -> Floats:
        """Rows × groups × m, in a new array."""
        if not self.products:
            return self._identified(self._raw(values))
        rows_at_once = max(STACKED_VALUES // (len(self._kept) * self._preprocessor.p * len(self.intercepts)), 1)
        parts = [self._with_main_effects_moved(values[rows]) for rows in blocks(len(values), rows_at_once)]
        return self._identified(np.concatenate(parts))

    def _with_main_effects_moved(self, values: Floats) -> Floats:
        versions = np.where(self._kept, values, self._average_row)
        stacked = self._raw(versions.reshape(-1, values.shape[1]))
        contributions, *alone = stacked.reshape(len(versions), len(values), *stacked.shape[1:])
        for (j, products), with_j_alone in zip(self.products.items(), alone, strict=True):
            for product in products:
                main_effect = with_j_alone[:, product]
                contributions[:, product] -= main_effect
                contributions[:, self._main_part[j]] += main_effect
        return np.asarray(contributions.copy())

    def _raw(self, values: Floats) -> Floats:
        return self.parts.contributions(self._preprocessor.transform(values))

    def _identified(self, linear: Floats) -> Floats:
        return np.asarray(linear - linear.mean(axis=-1, keepdims=True)) if self._is_multinomial else linear
