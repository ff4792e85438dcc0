"""Pydantic's errors, as a sentence for each field at fault.

The input is never repeated whole: it may be huge, or not valid in JSON.
"""

import re
from collections.abc import Sequence

from pydantic_core import ErrorDetails

from statserve.methods import METHODS
from statserve.values import quoted

MOST_ERRORS_READ = 200
MOST_SENTENCES = 5
LONGEST_NAME = 80
LONGEST_MESSAGE = 300
LONGEST_INTEGER_BITS = 200

# Pydantic puts the member of a union that it tried into an error's location, by its tag or its type.
_UNION_TAGS = {*METHODS, "function", "binary", "mixture", "uniform", "normal"}
_BODY_TAGS = ("of methods", "of models")
_TYPE_NAME = re.compile(r"constrained-\w+|(list|dict|literal|function-\w+)\[.*")


def in_words(errors: Sequence[ErrorDetails]) -> str:
    """Each location starts with where the field was sent, such as `body` or `query`."""
    sentences: dict[str, str] = {}
    # A field that takes a value or a list fails once for each. A fault inside the list says more.
    for error in sorted(errors[:MOST_ERRORS_READ], key=lambda error: -len(error["loc"])):
        source, *steps = error["loc"]
        field = _field_path(steps)
        if not any(known == field or known.startswith(f"{field}[") for known in sentences):
            sentences[field] = _sentence(error, field or f"The {source}")
    return " ".join(list(sentences.values())[:MOST_SENTENCES])


def _field_path(steps: list[int | str]) -> str:
    """As in `methods[0].k`."""
    steps = [step for step in steps if step not in _BODY_TAGS]
    steps = [step for step in steps[:-1] if step not in _UNION_TAGS] + steps[-1:]
    steps = [step for step in steps if not _TYPE_NAME.fullmatch(str(step))]
    if steps[:2] == ["population", "dataset"] and len(steps) > 2:  # here the tag, and elsewhere a field
        del steps[1]
    parts = [f"[{step}]" if isinstance(step, int) else f".{step[:LONGEST_NAME]}" for step in steps]
    return "".join(parts).lstrip(".")


def _sentence(error: ErrorDetails, field: str) -> str:
    match error["type"]:
        case "json_invalid":
            return f"The body is not valid JSON at character {error['loc'][-1]}: {error['ctx']['error']}."
        case "extra_forbidden":
            noun = "option" if error["loc"][0] == "query" else "field"
            return f"{field} is not a known {noun}; /docs lists them."
        case "missing":
            return f"{field} is required."
        case "model_attributes_type" if field and str(error["input"]) in _UNION_TAGS:
            return f'{field} should be an object, as in {{"kind": "{error["input"]}"}}.'
    message = error["msg"].removeprefix("Value error, ")[:LONGEST_MESSAGE]
    value = error.get("input")
    is_short_integer = isinstance(value, int) and value.bit_length() < LONGEST_INTEGER_BITS
    if isinstance(value, str | float) or is_short_integer:
        return f"{field}: {message} (got {quoted(value)})."
    return f"{field}: {message}."
