"""Training rows, and the design matrices that methods make of them. Everything is lazy and cached."""

from dataclasses import dataclass, field

from statserve.numerics.arrays import Floats, Ints, Mask, lazy
from statserve.numerics.glm.families import Family, default_family
from statserve.preprocessing.design import Design
from statserve.preprocessing.encoding import Encoding, Preprocessor, learn
from statserve.preprocessing.schema import Feature


@dataclass(frozen=True)
class TrainingData:
    """Rows of a recipe's values, with their target. Rows of one `groups` value are never parted by a fold."""

    features: list[Feature]
    values: Floats
    y: Floats
    n_classes: int = 0
    imputes: bool = False
    groups: Ints | None = None
    _designs: dict[Encoding, tuple[Preprocessor, Design]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints | Mask) -> "TrainingData":
        groups = None if self.groups is None else self.groups[rows]
        return TrainingData(self.features, self.values[rows], self.y[rows], self.n_classes, self.imputes, groups)

    @property
    def family(self) -> Family:
        return default_family(self.n_classes)

    def design(self, layout: Encoding) -> Design:
        return self.preprocessed(layout)[1]

    def preprocessed(self, layout: Encoding) -> tuple[Preprocessor, Design]:
        """Only the latest few are kept: a sweep over `degree` would otherwise hold a matrix for each."""
        if not self._has_levels:
            layout = layout._replace(all_levels=False, intercept=True)
        if (design := self._designs.get(layout)) is None:
            if self.values.size > 10**5:
                self._designs.clear()
            encoding = learn(self.features, self.values, layout, self.imputes)
            X = encoding.design(self.values)
            design = self._designs[layout] = (encoding, Design(X, self.y, self.family, encoding))
        return design

    @lazy
    def _has_levels(self) -> bool:
        return any(feature.levels for feature in self.features)
