"""Answering with a page, or with the way to one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment

from statserve.api.http.call import call_of
from statserve.api.http.policy import Role
from statserve.reports.cards import model_title
from statserve.reports.templating import Picture, environment
from statserve.reports.views import job_title

ITEMS_PER_PAGE = 50
LONGEST_FILE_STEM = 80
SHORTEST_BAR = 3  # of 100, so that a single row still shows

_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",  # Back must not show a page to whoever comes after signing out
}


@cache
def templates(root: str) -> Environment:
    """`root` is the path prefix, which every link starts with."""
    shared = environment("statserve.web")
    shared.globals["root"] = root
    shared.filters |= {function.__name__: function for function in (job_title, model_title, file_stem, bar_path)}
    return shared


def page(request: Request, template: str, *, status: int = 200, **values: object) -> Response:
    call = call_of(request)
    is_admitted = call.role is Role.ADMIN
    html = (
        templates(call.context.url(""))
        .get_template(template)
        .render(values, is_admitted=is_admitted, can_sign_out=is_admitted and call.context.access.needs_key)
    )
    return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(call_of(request).context.url(path), 303)


def file_stem(title: str) -> str:
    """A download's name, from a user's."""
    return "-".join(re.findall(r"\w+", title))[:LONGEST_FILE_STEM] or "statserve"


def bar_path(counts: Sequence[int]) -> str:
    """For SVG: a bar in each unit of width, the tallest rising by 100."""
    tallest = max(counts)
    heights = {x: max(100 * count // tallest, SHORTEST_BAR) for x, count in enumerate(counts) if count}
    return "".join(f"M{x} 0v-{height}h.88V0z" for x, height in heights.items())


def picture(name: str, address: str, title: str) -> Picture:
    """Of one of the API's plots, whose `address` ends in .svg."""
    stem = f"{file_stem(title)}-{name}"
    return Picture(name, address, {f"{stem}.png": address.removesuffix("svg") + "png", f"{stem}.svg": address})


@dataclass(frozen=True)
class Listing[T]:
    """One page of a list. `older` and `newest` are the query strings of other pages, where there are any."""

    items: Sequence[T]
    search: str
    older: str | None
    newest: str | None


@dataclass(frozen=True)
class _ListQuery:
    search: Annotated[str, Query(max_length=200)] = ""
    cursor: Annotated[int | None, Query(ge=0, le=2**62)] = None

    def fetch[T](self, source: Callable[[int, int | None, str], tuple[Sequence[T], str | None]]) -> Listing[T]:
        items, after = source(ITEMS_PER_PAGE, self.cursor, self.search)
        older = after and urlencode({"search": self.search, "cursor": after})
        newest = None if self.cursor is None else urlencode({"search": self.search})
        return Listing(items, self.search, older, newest)


ListQuery = Annotated[_ListQuery, Depends()]
