"""The expression language's grammar: text to a postfix program."""

import re
from typing import Literal, NamedTuple, NoReturn

from statserve.errors import InvalidInput
from statserve.values import quoted

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
        |(?P<name>[^\W\d][\w.]*)
        |`(?P<column>[^`]+)`
        |(?P<text>"[^"]*"|'[^']*')
        |(?P<symbol>\*\*|[<>=!]=|[-+*/%^<>(),])
        |(?P<other>\S)
    )""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "not")

# Precedences, from the loosest to the tightest.
_ANY, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(9)
_INFIX = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], _COMPARISON),
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/", "%"], _PRODUCT),
    "^": _POWER,
}
_PREFIX = {"not": ("not", _NOT), "-": ("negative", _SIGN), "+": ("positive", _SIGN)}


class Instruction(NamedTuple):
    """Push a number, a text or a name's value; or apply `token` to the top `arity` values."""

    kind: Literal["number", "text", "name", "column", "operator", "function"]
    token: str
    arity: int = 0


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def _token(match: re.Match[str]) -> _Token:
    kind = match.lastgroup or "other"
    text = match[kind]
    position = match.start(kind)
    if kind == "name" and text in _KEYWORDS:
        return _Token("symbol", text, position)
    if kind == "symbol" and text == "**":
        return _Token("symbol", "^", position)
    return _Token(kind, text, position)


class Parser:
    """Precedence climbing. The program is flat, so a long sum costs no recursion when it is run."""

    def __init__(self, source: str, max_depth: int) -> None:
        self._source = source
        self._max_depth = max_depth
        tokens = [*map(_token, _TOKEN.finditer(source.rstrip())), _Token("end", "", len(source))]
        self._tokens = tokens[::-1]  # the next one is last
        self.program: list[Instruction] = []
        self._expression(_ANY, depth=0)
        if self._tokens[-1].kind != "end":
            self._fail("an operator")

    def _expression(self, above: int, depth: int) -> None:
        """An operand, and every following operator whose precedence is `above` this one."""
        if depth > self._max_depth:
            detail = f"The expression {quoted(self._source)} nests more than {self._max_depth} deep. Simplify it."
            raise InvalidInput("invalid_expression", detail)
        self._operand(depth)
        previous = _ANY
        while (precedence := self._next_precedence()) > above:
            if previous == precedence == _COMPARISON:
                self._fail("`and` between two comparisons")
            previous = precedence
            operator = self._tokens.pop().text
            if precedence == _POWER:  # which groups from the right
                self._expression(precedence - 1, depth + 1)
            else:
                self._expression(precedence, depth)
            self.program.append(Instruction("operator", operator, arity=2))

    def _next_precedence(self) -> int:
        token = self._tokens[-1]
        return _INFIX.get(token.text, _ANY) if token.kind == "symbol" else _ANY

    def _operand(self, depth: int) -> None:
        token = self._tokens[-1]
        if self._take("("):
            self._expression(_ANY, depth + 1)
            self._close()
        elif token.text in _PREFIX and self._take(token.text):
            operator, precedence = _PREFIX[token.text]
            self._expression(precedence, depth + 1)
            self.program.append(Instruction("operator", operator, arity=1))
        elif token.kind == "name":
            self._tokens.pop()
            self.program.append(self._call(token.text, depth) if self._take("(") else Instruction("name", token.text))
        elif token.kind == "number":
            self.program.append(Instruction("number", self._tokens.pop().text))
        elif token.kind == "column":
            self.program.append(Instruction("column", self._tokens.pop().text))
        elif token.kind == "text":
            self.program.append(Instruction("text", self._tokens.pop().text[1:-1]))
        else:
            self._fail("a number, a name or a bracket")

    def _call(self, function: str, depth: int) -> Instruction:
        arity = 0
        while not arity or self._take(","):
            self._expression(_ANY, depth + 1)
            arity += 1
        self._close()
        return Instruction("function", function, arity)

    def _take(self, symbol: str) -> bool:
        token = self._tokens[-1]
        is_next = token.kind == "symbol" and token.text == symbol
        if is_next:
            self._tokens.pop()
        return is_next

    def _close(self) -> None:
        if not self._take(")"):
            self._fail("a closing bracket")

    def _fail(self, wanted: str) -> NoReturn:
        token = self._tokens[-1]
        instead = "it ends" if token.kind == "end" else f"it has {quoted(token.text)}"
        hint = " Write == to compare." if token.text == "=" else ""
        if wanted == "an operator" and token.kind == "name":
            hint = " A name with spaces goes in backticks, as `Units Sold`."
        where = f"at character {token.position + 1}"
        raise InvalidInput("invalid_expression", f"{quoted(self._source)} needs {wanted} {where}, but {instead}.{hint}")
