"""The expression language's grammar: text to a postfix program."""

import re
from typing import Literal, NamedTuple, NoReturn

from statserve.errors import InvalidInput
from statserve.values import quoted

_TOKEN = re.compile(
    r"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<name>[^\W\d][\w.]*)|`(?P<column>[^`]+)`
    |(?P<text>"[^"]*"|'[^']*')|(?P<symbol>\*\*|[<>=!]=|[-+*/^<>(),])|(?P<other>\S))""",
    re.VERBOSE,
)
_COMPARISON = 4
_BINDING = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, "^": 8} | dict.fromkeys(
    ["<", "<=", ">", ">=", "==", "!="], _COMPARISON
)
_PREFIX = {"not": ("not", 3), "-": ("negative", 7), "+": ("positive", 7)}


class Step(NamedTuple):
    """Push a number, a text or a name's value; or apply `token` to the top `arity` values."""

    kind: Literal["number", "text", "name", "column", "operator", "function"]
    token: str
    arity: int = 0


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


class Parser:
    """Precedence climbing. The program is flat, so a long sum costs no recursion when it is run."""

    def __init__(self, source: str, deepest: int) -> None:
        self._source, self._deepest = source, deepest
        self._tokens = [_Token("end", "", len(source))]
        for found in reversed(list(_TOKEN.finditer(source.rstrip()))):
            kind = found.lastgroup or "other"
            text = "^" if found[kind] == "**" and kind == "symbol" else found[kind]
            is_word = kind == "name" and text in ("and", "or", "not")
            self._tokens.append(_Token("symbol" if is_word else kind, text, found.start(kind)))
        self.program: list[Step] = []
        self._expression(0, 0)
        if self._tokens[-1].kind != "end":
            self._fail("an operator")

    def _expression(self, binding: int, depth: int) -> None:
        if depth > self._deepest:
            detail = f"The expression {quoted(self._source)} nests more than {self._deepest} deep. Simplify it."
            raise InvalidInput("invalid_expression", detail)
        self._operand(depth)
        compared = False
        while (token := self._tokens[-1]).kind == "symbol" and (strength := _BINDING.get(token.text, 0)) > binding:
            if compared and strength == _COMPARISON:
                self._fail("`and` between two comparisons")
            compared = strength == _COMPARISON
            self._tokens.pop()
            self._expression(strength - (token.text == "^"), depth + (token.text == "^"))
            self.program.append(Step("operator", token.text, 2))

    def _operand(self, depth: int) -> None:
        token = self._tokens[-1]
        if self._take("("):
            self._expression(0, depth + 1)
            self._close()
        elif token.text in _PREFIX and self._take(token.text):
            operator, binding = _PREFIX[token.text]
            self._expression(binding, depth + 1)
            self.program.append(Step("operator", operator, 1))
        elif token.kind == "name":
            self._tokens.pop()
            self.program.append(self._call(token.text, depth) if self._take("(") else Step("name", token.text))
        elif token.kind == "number":
            self.program.append(Step("number", self._tokens.pop().text))
        elif token.kind == "column":
            self.program.append(Step("column", self._tokens.pop().text))
        elif token.kind == "text":
            self.program.append(Step("text", self._tokens.pop().text[1:-1]))
        else:
            self._fail("a number, a name or a bracket")

    def _call(self, function: str, depth: int) -> Step:
        arity = 0
        while not arity or self._take(","):
            self._expression(0, depth + 1)
            arity += 1
        self._close()
        return Step("function", function, arity)

    def _take(self, symbol: str) -> bool:
        found = self._tokens[-1][:2] == ("symbol", symbol)
        if found:
            self._tokens.pop()
        return found

    def _close(self) -> None:
        if not self._take(")"):
            self._fail("a closing bracket")

    def _fail(self, wanted: str) -> NoReturn:
        token = self._tokens[-1]
        found = "it ends" if token.kind == "end" else f"it has {quoted(token.text)}"
        hint = " Write == to compare." if token.text == "=" else ""
        if wanted == "an operator" and token.kind == "name":
            hint = " A name with spaces goes in backticks, as `Units Sold`."
        where = f"at character {token.position + 1}"
        raise InvalidInput("invalid_expression", f"{quoted(self._source)} needs {wanted} {where}, but {found}.{hint}")
