"""Calls a prediction route's function without FastAPI's router, which costs more than a prediction."""

from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import get_type_hints

from fastapi import Request, Response
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams

REMEMBERED_QUERIES = 256


class Shortcut:
    """For a function that takes `request`, its path's parameters as text, and perhaps a model of `options`."""

    def __init__(self, endpoint: Callable[..., Awaitable[Response]], template: str) -> None:
        hints = get_type_hints(endpoint)
        for name in hints.keys() - {"request", "options", "return"}:
            if f"{{{name}}}" not in template or hints[name] is not str:
                raise TypeError(f"The shortcut cannot supply {name} to {template}.")
        self._endpoint = endpoint
        self._options_type: type[BaseModel] | None = hints.get("options")

    def start(self, request: Request, parameters: Mapping[str, str]) -> Awaitable[Response] | None:
        """None if the options are at fault, which is left for the router to put into words."""
        if self._options_type is None:
            return self._endpoint(request=request, **parameters)
        options = _options(self._options_type, request.scope["query_string"])
        if options is None:
            return None
        return self._endpoint(request=request, options=options, **parameters)


@lru_cache(REMEMBERED_QUERIES)
def _options(options_type: type[BaseModel], query: bytes) -> BaseModel | None:
    try:
        return options_type.model_validate(dict(QueryParams(query)))
    except ValidationError:
        return None
