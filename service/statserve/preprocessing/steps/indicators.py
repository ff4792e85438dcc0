"""Categories as indicators of their levels, held as codes. A level that training lacked takes the average."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from statserve.numerics.arrays import Floats, Ints
from statserve.numerics.design import BASELINE, UNSEEN, CategoryBlock
from statserve.preprocessing.columns import Term
from statserve.preprocessing.schema import Feature
from statserve.preprocessing.steps.base import Encoder, Step, require_features
from statserve.preprocessing.training import TrainingData
from statserve.values import require

# Which levels get a column: all but the first, all of them, or all unless one column says as much as two.
Contrast = Literal["baseline", "all", "symmetric"]


@dataclass(frozen=True)
class Category:
    feature: int
    n_levels: int
    contrast: Contrast

    def has_baseline(self, n_present: int) -> bool:
        return n_present > 1 and (self.contrast == "baseline" or (self.contrast == "symmetric" and n_present == 2))


@dataclass(frozen=True)
class Indicators(Step):
    categories: list[Category]

    @property
    def width(self) -> int:
        return sum(category.n_levels - category.has_baseline(category.n_levels) for category in self.categories)

    @property
    def coded_width(self) -> int:
        return self.width

    def fit(self, data: TrainingData) -> FittedIndicators:
        terms = []
        places = []
        shares = []
        for category in self.categories:
            j = category.feature
            feature = data.features[j]
            levels = feature.levels or []
            totals = data.level_counts[j].astype(float)
            present = np.flatnonzero(totals)
            if data.weights is not None:
                totals = np.bincount(data.values[:, j].astype(np.int64), data.weights, len(levels)).astype(float)
            indicated = present[int(category.has_baseline(len(present))) :]
            place = np.full(len(levels), UNSEEN)
            place[present] = BASELINE
            place[indicated] = np.arange(len(indicated))
            terms.append(Term(feature.name, "category", [j], [f"{feature.name}[{levels[k]}]" for k in indicated]))
            places.append(place.tolist())
            shares.append(totals[indicated] / totals.sum())
        return FittedIndicators(terms, places, np.concatenate(shares))

    def unchanged_without(self, data: TrainingData, rows: Ints) -> bool:
        """The shares matter only to a level that training lacks, so it is enough that every level remains."""
        for category in self.categories:
            counts = data.level_counts[category.feature]
            removed = np.bincount(data.values[rows, category.feature].astype(np.int64), minlength=len(counts))
            if ((removed == counts) & (counts > 0)).any():
                return False
        return True


@dataclass(frozen=True)
class FittedIndicators:
    terms: list[Term]
    places: list[list[int]]  # for each level of each term: its column within the term, or BASELINE, or UNSEEN
    shares: Floats  # each column's training mean

    def encoder(self, columns: Ints, p: int) -> Encoder:
        widths = np.array([len(term.names) for term in self.terms])
        starts = columns[widths.cumsum() - widths]
        shares = np.zeros(p)
        shares[columns] = self.shares
        # One table codes every category. Each one's part opens with the code for the value −1, a new level.
        codes = [
            place + start if place >= 0 else place
            for places, start in zip(self.places, starts.tolist(), strict=True)
            for place in (UNSEEN, *places)
        ]
        table = np.array(codes, dtype=np.int32)
        offsets = np.array([*accumulate((len(places) + 1 for places in self.places[:-1]), initial=1)])
        features = np.array([term.features[0] for term in self.terms])
        stops = starts + widths

        def block(values: Floats) -> CategoryBlock:
            levels = values.take(features, axis=1).astype(np.int64)
            levels += offsets
            return CategoryBlock(table.take(levels), starts, stops, shares)

        return block

    def check(self, features: Sequence[Feature]) -> None:
        require_features(self.terms, features, categories=True)
        require(len(self.places) == len(self.terms), "its levels do not fit")
        require(self.shares.shape == (sum(len(term.names) for term in self.terms),), "its levels' shares do not fit")
        for term, places in zip(self.terms, self.places, strict=True):
            require(term.names and len(places) == len(features[term.features[0]].levels or ()), "its levels do not fit")
            require(all(UNSEEN <= place < len(term.names) for place in places), "a level has no such column")
