"""The expression language's meaning. Programs are interpreted over arrays, never passed to `eval`."""

from collections.abc import Collection, Mapping
from functools import lru_cache, reduce
from itertools import accumulate
from typing import NoReturn

import numpy as np

from statserve.errors import InvalidInput
from statserve.expressions.functions import (
    COMPARISONS,
    DATE_FUNCTIONS,
    FUNCTION_NAMES,
    NUMBER_FUNCTIONS,
    OPERATORS,
    REDUCTIONS,
    Array,
    compare,
    is_date,
    is_missing,
    is_number,
)
from statserve.expressions.parser import Instruction, Parser
from statserve.numerics.arrays import Floats
from statserve.runtime.control import checkpoint
from statserve.settings import limits
from statserve.tables.table import composed, find, match
from statserve.values import quoted

_CONSTANTS = {"pi": np.pi, "true": 1.0, "false": 0.0}
_ROW = "row"


class Expression:
    def __init__(self, source: str) -> None:
        limits().check("max_expression_length", len(source), "characters in an expression", "Shorten it.")
        self.source = source
        self._program = Parser(source, limits().max_expression_depth).program
        self._names = [step for step in self._program if step.kind in ("name", "column")]
        self._literals = {step: _literal(step) for step in self._program if step.kind in ("number", "text")}
        for step in self._program:
            if step.kind == "function":
                self._check_call(step)

    @property
    def depth(self) -> int:
        """The most values that it holds at once."""
        return max(accumulate(1 - step.arity for step in self._program))

    def columns(self, names: Collection[str]) -> list[str]:
        """Those of `names` that it reads. Any other name must be a constant."""
        columns = (_column(step, names) for step in self._names)
        return list(dict.fromkeys(name for name in columns if name is not None))

    def uses_row(self, names: Collection[str]) -> bool:
        """Whether it reads the row's number, rather than a column of that name."""
        return any(step.token.lower() == _ROW and _column(step, names) is None for step in self._names)

    def evaluate(self, columns: Mapping[str, Array], n: int, rows_before: int = 0) -> Floats:
        """One number for each of n rows. It is NaN where a value that decides it is missing."""
        stack: list[Array] = []
        with np.errstate(all="ignore"):
            for step in self._program:
                if step.arity:
                    checkpoint()
                    stack[-step.arity :] = [np.asarray(self._apply(step, stack[-step.arity :]), dtype=float)]
                elif step in self._literals:
                    stack.append(self._literals[step])
                else:
                    stack.append(_named(step, columns, range(rows_before, rows_before + n)))
        (result,) = stack
        if is_date(result):
            self._fail(f"gives a date, not a number; compare it, or use one of {', '.join(DATE_FUNCTIONS)}")
        if not is_number(result):
            self._fail("gives text, not a number; compare it with ==")
        if result.ndim == 2:
            if len(result) > 1:
                self._fail("uses x, which stands for all the inputs, outside sum() or mean(); one input is x1")
            result = result[0]
        return result.astype(float) if result.ndim else np.full(n, result)

    def _check_call(self, call: Instruction) -> None:
        if call.token not in FUNCTION_NAMES:
            self._fail(f"calls {quoted(call.token)}; the functions are {', '.join(FUNCTION_NAMES)}")
        if call.token not in REDUCTIONS and call.arity != 1:
            self._fail(f"gives {call.token} {call.arity} arguments, but it takes one")

    def _apply(self, step: Instruction, arguments: list[Array]) -> Array:
        name = step.token
        first = arguments[0]
        if name in COMPARISONS:
            if any(map(is_date, arguments)) and any(map(is_number, arguments)):
                self._fail(f"compares a date with a number by {name}; write a date in quotes, as '2024-01-31'")
            if is_number(first) != is_number(arguments[1]):
                self._fail(f"compares text with a number by {name}; quote only text, and not numbers, true or false")
            return compare(COMPARISONS[name], *arguments)
        if name == "is_missing":
            return is_missing(first)
        if name in DATE_FUNCTIONS:
            if not is_date(first):
                self._fail(f"applies {name} to something other than a date column")
            return DATE_FUNCTIONS[name](first)
        if not all(map(is_number, arguments)):
            self._fail(f"applies {name} to {'a date' if any(map(is_date, arguments)) else 'text'}")
        if step.kind == "operator":
            return OPERATORS[name](*arguments)
        if name in NUMBER_FUNCTIONS:
            return NUMBER_FUNCTIONS[name](first)
        return self._reduce(name, arguments)

    def _reduce(self, name: str, arguments: list[Array]) -> Array:
        combined: Array
        if len(arguments) > 1:
            combined = reduce(REDUCTIONS[name], arguments)
            count = len(arguments)
        elif arguments[0].ndim == 2:
            combined = REDUCTIONS[name].reduce(arguments[0], axis=0)
            count = len(arguments[0])
        else:
            self._fail(f"gives {name} one value; it takes several, or in a population an expression in x")
        return combined / count if name == "mean" else combined

    def _fail(self, reason: str) -> NoReturn:
        raise InvalidInput("invalid_expression", f"{quoted(self.source)} {reason}.")


@lru_cache(maxsize=1024)
def parsed(source: str) -> Expression:
    return Expression(source)


def _column(step: Instruction, names: Collection[str]) -> str | None:
    """The column that a name stands for, or None for a built-in name."""
    token = step.token
    if token in names:
        return token
    if step.kind == "name" and token.lower() in (*_CONSTANTS, _ROW):
        return None if token.islower() else match(token, names)
    return find(token, names)


def _literal(step: Instruction) -> Array:
    return np.array(float(step.token)) if step.kind == "number" else np.array(composed(step.token), dtype=object)


def _named(step: Instruction, columns: Mapping[str, Array], rows: range) -> Array:
    if (name := _column(step, columns)) is not None:
        return columns[name]
    if step.token.lower() == _ROW:
        return np.arange(rows.start, rows.stop) + 1.0
    return np.array(_CONSTANTS[step.token.lower()])
