"""The one table of routes. Access, body limits, error shapes, `Allow`, metrics and the shortcut all read it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from fastapi import APIRouter, FastAPI
from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute, compile_path

from statserve.api.http.policy import Policy, Role, Section, policy_of
from statserve.api.http.shortcut import Shortcut

UNKNOWN_PATH = "other"
REMEMBERED_PATHS = 1024


@dataclass(frozen=True, slots=True)
class Route:
    methods: frozenset[str]
    template: str
    pattern: re.Pattern[str]
    policy: Policy
    shortcut: Shortcut | None


@dataclass(frozen=True, slots=True)
class Match:
    """What a method and a path lead to. If that is no route, `allowed` has the methods that the path does take."""

    policy: Policy
    template: str = UNKNOWN_PATH
    route: Route | None = None
    parameters: Mapping[str, str] | None = None
    allowed: tuple[str, ...] = ()


class RouteTable:
    def __init__(self, app: FastAPI) -> None:
        """`app` has only its documentation's routes so far, which are open to anyone."""
        self._app = app
        self._sections: list[Section] = []
        self.routes = list(_routes(app.routes, Policy(role=Role.ANYONE)))
        self.match = lru_cache(REMEMBERED_PATHS)(self._match)

    def include(self, router: APIRouter, responses: dict[int | str, dict[str, object]] | None = None) -> None:
        """Add a router's routes to the app and to the table."""
        self._app.include_router(router, responses=responses)
        inherited = Policy()
        if isinstance(router, Section):
            self._sections.append(router)
            inherited = router.policy
        self.routes += _routes(router.routes, inherited)

    def _match(self, method: str, path: str) -> Match:
        for route in self.routes:
            if method in route.methods and (matched := route.pattern.match(path)):
                return Match(route.policy, route.template, route, matched.groupdict())
        if others := [route for route in self.routes if route.pattern.match(path)]:
            allowed = sorted({each for route in others for each in route.methods})
            return Match(_refusing(others[0].policy), others[0].template, allowed=tuple(allowed))
        for section in self._sections:
            if section.prefix and f"{path}/".startswith(f"{section.prefix}/"):
                return Match(_refusing(section.policy))
        return Match(_refusing(Policy()))


def _refusing(nearest: Policy) -> Policy:
    """For a request that can only be a 404 or a 405."""
    return Policy(role=nearest.role, errors=nearest.errors, read_only=True)


def _routes(routes: Sequence[BaseRoute], inherited: Policy) -> Iterator[Route]:
    for route in iter_route_contexts(routes):
        assert route.path_format is not None
        is_mount = route.methods is None  # a folder of static files
        path = route.path_format.replace("{path}", "{path:path}") if is_mount else route.path or ""
        methods = route.methods or {"GET"}
        policy = policy_of(route.endpoint, inherited)
        yield Route(
            methods=frozenset(methods | {"HEAD"} if "GET" in methods else methods),
            template=route.path_format,
            pattern=compile_path(path)[0],
            policy=policy,
            shortcut=Shortcut(route.endpoint, route.path_format) if policy.shortcut and route.endpoint else None,
        )
