"""The terms of a model, as in R's formulas: `x`, `spline(x, 4)`, `poly(x, 2)`, `category(x)` and `a:b`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn, Self

from statserve.errors import InvalidInput
from statserve.preprocessing.schema import Feature
from statserve.settings import limits
from statserve.tables.table import ColumnType, find, match
from statserve.values import quoted

Basis = Literal["plain", "spline", "poly", "category"]

_FACTOR = re.compile(r"(?:`[^`]*`|[^:`])+")
_CALL = re.compile(r"(?P<function>\w+)\s*\(\s*(?P<column>`[^`]+`|[^`]+?)\s*(?:,\s*(?P<size>\d{1,6})\s*)?\)")
_FORMS = "A term is a column, spline(x, df), poly(x, degree), category(x), or several of these joined by colons"
_BASES: dict[str, Basis] = {"spline": "spline", "poly": "poly", "category": "category"}
LARGEST_SPLINE = 100


class Factor(NamedTuple):
    """One column in some basis. `size` is a spline's degrees of freedom, or a polynomial's degree."""

    column: str
    basis: Basis = "plain"
    size: int = 1

    @property
    def feature(self) -> str:
        """The name of the feature that it reads."""
        return f"category({self.column})" if self.basis == "category" else self.column

    def __str__(self) -> str:
        return f"{self.basis}({self.column}, {self.size})" if self.basis in ("spline", "poly") else self.feature


# One factor is a main effect, and several are an interaction.
Product = tuple[Factor, ...]


@dataclass(frozen=True, eq=False)
class Formula:
    """Which products of which features enter the model. `incomplete` names the features that have gaps."""

    features: list[Feature]
    products: list[Product]
    incomplete: frozenset[str] = frozenset()
    may_meet_gaps: bool = True  # in training or in later rows; if not, no means are learned to fill them

    @classmethod
    def plain(cls, features: list[Feature]) -> Self:
        """Of drawn rows, which are always complete."""
        return cls(features, [(Factor(feature.name),) for feature in features], may_meet_gaps=False)


def with_terms(features: Sequence[str], terms: Sequence[str], types: Mapping[str, ColumnType]) -> list[Product]:
    """The features as they are, and the terms. A column that is given a basis no longer enters as a plain number."""
    products = [_product(term, types) for term in terms]
    expanded = {factor.column for product in products for factor in product if factor.basis != "plain"}
    plain = [(Factor(name),) for name in features if name not in expanded]
    distinct: dict[frozenset[Factor], Product] = {}
    for product in [*plain, *products]:
        distinct.setdefault(frozenset(product), product)
    return list(distinct.values())


def _product(term: str, types: Mapping[str, ColumnType]) -> Product:
    if (column := match(term, types)) is not None:
        return (Factor(column),)
    parts = _FACTOR.findall(term)
    if ":".join(parts) != term or not parts:
        _refuse(term, f"cannot be read. {_FORMS}")
    product = tuple(_factor(part.strip(), types) for part in parts)
    if len({factor.column for factor in product}) < len(product):
        _refuse(term, "multiplies a column by itself. Use poly(x, 2)")
    return product


def _factor(text: str, types: Mapping[str, ColumnType]) -> Factor:
    call = _CALL.fullmatch(text)
    if call is None or match(text, types) is not None:
        return Factor(find(text.strip("`"), types))
    basis = _BASES.get(call["function"])
    if basis is None:
        _refuse(text, f"calls {quoted(call['function'])}. {_FORMS}. Other functions go in derived")
    if (basis == "category") != (call["size"] is None):
        _refuse(text, f"has the wrong arguments. {_FORMS}")
    column = find(call["column"].strip("`"), types)
    if basis == "category":
        if types[column] == "date":
            _refuse(text, "takes a date. Derive its year, month or weekday, and make that a category")
        return Factor(column, "category" if types[column] == "number" else "plain")
    if types[column] not in ("number", "date"):
        _refuse(text, f"needs a number, and {quoted(column)} is a {types[column]}")
    size = int(call["size"])
    if basis == "poly":
        limits().check("max_degree", size, "is the degree", "Lower it.")
    if not 1 <= size <= LARGEST_SPLINE:
        _refuse(text, f"needs a size from 1 to {LARGEST_SPLINE}")
    return Factor(column, basis, size)


def _refuse(term: str, reason: str) -> NoReturn:
    raise InvalidInput("invalid_term", f"The term {quoted(term)} {reason}.")
