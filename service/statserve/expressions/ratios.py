"""Which columns an expression only divides by."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from statserve.expressions.parser import Instruction, Parser
from statserve.settings import limits
from statserve.tables.table import match


@dataclass(frozen=True)
class _Fraction:
    """The columns on each side of the fraction line."""

    above: frozenset[str] = frozenset()
    below: frozenset[str] = frozenset()


def denominators(name: str, expressions: Mapping[str, str], columns: Collection[str]) -> frozenset[str]:
    """The table's `columns` that the derived column `name` divides others by, as `area` in `log(price / area)`."""
    if name not in expressions:
        return frozenset()
    fractions = {column: _Fraction(frozenset([column])) for column in columns}
    for derived, source in expressions.items():
        fractions[derived] = _fraction(source, fractions)
    fraction = fractions[name]
    return fraction.below - fraction.above if fraction.above else frozenset()


def _fraction(source: str, fractions: Mapping[str, _Fraction]) -> _Fraction:
    stack: list[_Fraction] = []
    for step in Parser(source, limits().max_expression_depth).program:
        if step.arity:
            stack[-step.arity :] = [_combined(step, stack[-step.arity :])]
        else:
            column = match(step.token, fractions) if step.kind in ("name", "column") else None
            stack.append(fractions[column] if column else _Fraction())
    return stack[0]


def _combined(step: Instruction, arguments: list[_Fraction]) -> _Fraction:
    first = arguments[0]
    last = arguments[-1]
    if step.token == "*":
        return _Fraction(first.above | last.above, first.below | last.below)
    if step.token == "/":
        return _Fraction(first.above | last.below, first.below | last.above)
    variables = [argument for argument in arguments if argument != _Fraction()]
    if len(variables) == 1:  # a function of a ratio is still about that ratio
        return variables[0]
    return _Fraction(frozenset(column for each in variables for column in each.above | each.below))
