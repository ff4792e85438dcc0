"""The expression language's meaning. Programs are interpreted over arrays, never passed to `eval`."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from statserve.errors import InvalidInput
from statserve.expressions.parser import Parser, Step
from statserve.numerics.arrays import Floats
from statserve.runtime.control import checkpoint
from statserve.settings import limits
from statserve.tables.table import composed, find, match
from statserve.values import quoted

# Numbers are float64 with NaN for missing, and text is objects with None. A vector, such as `x`, is p × n.
Array = NDArray[Any]

_CONSTANTS = {"pi": np.pi, "true": 1.0, "false": 0.0}
_COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
_OPERATORS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": lambda a, b: a * a if b.ndim == 0 and b == 2 else np.where(np.isnan(a) | np.isnan(b), np.nan, a**b),
    "negative": np.negative,
    "positive": np.positive,
    "not": lambda a: 1 - _truth(a),
    "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, _truth(a) * _truth(b)),
    "or": lambda a, b: np.where((_truth(a) == 1) | (_truth(b) == 1), 1.0, _truth(a) + _truth(b)),
}
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "logistic": lambda a: np.exp(-np.logaddexp(0, -a)),
}
_REDUCTIONS: dict[str, Callable[..., Array]] = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max}


class Expression:
    def __init__(self, source: str) -> None:
        limits().check("max_expression_length", len(source), "characters in an expression", "Shorten it.")
        self.source = source
        self._program = Parser(source, limits().max_expression_depth).program

    def columns(self, names: Collection[str]) -> list[str]:
        """Those of `names` that it reads. Any other name must be a constant."""
        found = [self._column(step, names) for step in self._program if step.kind in ("name", "column")]
        return list(dict.fromkeys(name for name in found if name is not None))

    def evaluate(self, columns: Mapping[str, Array], n: int) -> Floats:
        """One number for each of n rows. It is NaN where a value that decides it is missing."""
        stack: list[Array] = []
        with np.errstate(all="ignore"):
            for step in self._program:
                if step.arity:
                    checkpoint()
                    stack[-step.arity :] = [np.asarray(self._apply(step, stack[-step.arity :]), dtype=float)]
                else:
                    stack.append(self._value(step, columns, n))
        (result,) = stack
        if result.dtype == object:
            self._fail("gives text, not a number; compare it with ==")
        if result.ndim == 2:
            self._fail("uses x, which stands for all the inputs, outside sum() or mean(); one input is x1")
        return np.broadcast_to(result, n).astype(float)

    def _column(self, step: Step, names: Collection[str]) -> str | None:
        if step.kind == "name" and step.token.lower() in (*_CONSTANTS, "row") and step.token not in names:
            return None if step.token.islower() else match(step.token, names)
        return find(step.token, names)

    def _value(self, step: Step, columns: Mapping[str, Array], n: int) -> Array:
        if step.kind == "number":
            return np.array(float(step.token))
        if step.kind == "text":
            return np.array(composed(step.token), dtype=object)
        if (name := self._column(step, columns)) is not None:
            return columns[name]
        return np.arange(1.0, n + 1) if step.token.lower() == "row" else np.array(_CONSTANTS[step.token.lower()])

    def _apply(self, step: Step, arguments: list[Array]) -> Array:
        name, texts = step.token, [argument.dtype == object for argument in arguments]
        if name in _COMPARISONS:
            if texts[0] != texts[1]:
                self._fail(f"compares text with a number by {name}; quote only text, and not numbers, true or false")
            return _compare(_COMPARISONS[name], *arguments)
        if step.kind == "function" and name not in _FUNCTIONS and name not in _REDUCTIONS:
            self._fail(f"calls {quoted(name)}; the functions are {', '.join([*_FUNCTIONS, *_REDUCTIONS])}")
        if any(texts):
            self._fail(f"applies {name} to text")
        if step.kind == "operator":
            return _OPERATORS[name](*arguments)
        if name in _FUNCTIONS:
            if len(arguments) != 1:
                self._fail(f"gives {name} {len(arguments)} arguments, but it takes one")
            return _FUNCTIONS[name](arguments[0])
        if len(arguments) == 1 and arguments[0].ndim == 2:
            return _REDUCTIONS[name](arguments[0], axis=0)
        if len(arguments) == 1:
            self._fail(f"gives {name} one value; it takes several, or in a population an expression in x")
        combined: Array = reduce({"min": np.minimum, "max": np.maximum}.get(name, np.add), arguments)
        return combined / len(arguments) if name == "mean" else combined

    def _fail(self, reason: str) -> NoReturn:
        raise InvalidInput("invalid_expression", f"{quoted(self.source)} {reason}.")


@lru_cache(maxsize=1024)
def parsed(source: str) -> Expression:
    return Expression(source)


def missing(values: Array) -> Array:
    return np.asarray(np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values))


def _truth(a: Array) -> Array:
    return np.asarray(np.abs(np.sign(a)))


def _compare(comparison: np.ufunc, a: Array, b: Array) -> Array:
    unknown = missing(a) | missing(b)
    if a.dtype == object:
        a, b = np.where(unknown, "", a), np.where(unknown, "", b)
    return np.where(unknown, np.nan, comparison(a, b))
