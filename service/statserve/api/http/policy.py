"""What a route asks of a request before its function runs: a role, a kind of body, and a shape for its errors.

A route says so where it is defined, and `RouteTable` gathers what all of them say:

    @router.post("/evaluate")
    @policy(body=BodyKind.ROWS, read_only=True)
    async def evaluate(...): ...

A route that says nothing needs the API key and takes a JSON specification.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from typing import Any, TypedDict, Unpack

from fastapi import APIRouter

from statserve.api.http.problems import ErrorShape, problem_details


class Role(IntEnum):
    """Each may do all that those before it may."""

    ANYONE = 0
    PREDICTOR = 1
    ADMIN = 2


class BodyKind(Enum):
    """With the setting that limits its size, and the remedy for a body beyond it."""

    SPEC = "max_spec_bytes", "Send less."
    FORM = "max_spec_bytes", "Put less in the form."
    ROWS = "max_rows_bytes", "Send less, or compress the rows as Parquet."
    UPLOAD = "max_upload_bytes", "Send less, or compress the rows as Parquet."

    def __init__(self, limit: str, remedy: str) -> None:
        self.limit = limit
        self.remedy = remedy


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    role: Role = Role.ADMIN
    body: BodyKind = BodyKind.SPEC
    errors: ErrorShape = problem_details
    read_only: bool = False  # though not a GET it stores nothing, so a replica answers it
    shortcut: bool = False  # it is called without FastAPI's router; see shortcut.py


class PolicyChanges(TypedDict, total=False):
    role: Role
    body: BodyKind
    errors: ErrorShape
    read_only: bool
    shortcut: bool


class Section(APIRouter):
    """A router whose routes share a policy. Its error shape also serves the unknown paths under its prefix."""

    def __init__(self, *, policy: Policy, **options: Any) -> None:
        super().__init__(**options)
        self.policy = policy


_declared: dict[object, PolicyChanges] = {}


def policy[Endpoint: Callable[..., Any]](**changes: Unpack[PolicyChanges]) -> Callable[[Endpoint], Endpoint]:
    """Declare how a route differs from its section."""

    def declare(endpoint: Endpoint) -> Endpoint:
        _declared[endpoint] = changes
        return endpoint

    return declare


def policy_of(endpoint: object, inherited: Policy) -> Policy:
    return replace(inherited, **_declared.get(endpoint, {}))


open_route = policy(role=Role.ANYONE, read_only=True)
prediction_route = policy(role=Role.PREDICTOR, body=BodyKind.ROWS, read_only=True, shortcut=True)
