"""/v1/aliases"""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Path, Response
from pydantic import Field

from statserve.api import examples
from statserve.api.context import Ctx
from statserve.api.http.problems import Responses, problems
from statserve.api.http.replies import Cursor, Limit, Page, Search
from statserve.errors import Conflict, InsufficientStorage, NotFound, PreconditionFailed
from statserve.storage.aliases import Alias, Precondition
from statserve.values import Spec

router = APIRouter(prefix="/v1/aliases", tags=["Aliases"])

Name = Annotated[str, Path(openapi_examples=examples.ids(examples.ALIAS))]

_ETAG = {"description": "The id of the alias's model, in quotes.", "schema": {"type": "string"}}
_TAGGED: Responses = {200: {"headers": {"ETag": _ETAG}}}
_MOVE_REPLIES = _TAGGED | problems(NotFound, Conflict, PreconditionFailed, InsufficientStorage)


class Pointing(Spec):
    model: str
    force: bool = Field(default=False, description="Move even if that would break the alias's callers.")


class Rollback(Spec):
    expected: str | None = Field(None, alias="from", description="The model that you believe it points at now.")


async def _precondition(
    if_match: Annotated[str | None, Header(description="Only if the alias still has this `ETag`.")] = None,
    if_none_match: Annotated[str | None, Header(description="`*`: only if the alias does not exist yet.")] = None,
) -> Precondition:
    def check(current: str | None) -> None:
        state = f"points at {current} now, and its ETag is {_etag(current)}" if current else "does not exist"
        if if_match is not None and not _matches(if_match, current):
            raise PreconditionFailed("alias_moved", f"If-Match does not hold: the alias {state}. Look again.")
        if if_none_match is not None and _matches(if_none_match.replace("W/", ""), current):
            raise PreconditionFailed("alias_exists", f"If-None-Match does not hold: the alias {state}.")

    return check


Condition = Annotated[Precondition, Depends(_precondition)]


@router.put("/{name}", responses=_MOVE_REPLIES)
def move_alias(
    context: Ctx,
    response: Response,
    name: Name,
    body: Annotated[Pointing, Body(openapi_examples=examples.MOVES)],
    condition: Condition,
) -> Alias:
    """Create or move an alias, atomically. A move that would break its callers, as by a new column, is refused."""
    return _tagged(context.service.aliases.point(name, body.model, force=body.force, precondition=condition), response)


@router.get("")
def list_aliases(context: Ctx, limit: Limit = 100, cursor: Cursor = None, search: Search = "") -> Page[Alias]:
    """Every alias, with its latest moves."""
    listing = context.service.aliases.page(limit, cursor, search)
    return Page(items=listing.items, next=listing.next)


@router.get("/{name}", responses=_TAGGED | problems(NotFound))
def get_alias(context: Ctx, response: Response, name: Name) -> Alias:
    """Where the alias points, and its latest moves."""
    return _tagged(context.service.aliases.get(name), response)


@router.post("/{name}/rollback", responses=_MOVE_REPLIES)
def roll_back_alias(
    context: Ctx,
    response: Response,
    name: Name,
    condition: Condition,
    body: Annotated[Rollback | None, Body(openapi_examples=examples.ROLLBACKS)] = None,
) -> Alias:
    """Go back to the model before, skipping deleted ones. With `from`, a retry cannot go back twice."""
    expected = body.expected if body else None
    return _tagged(context.service.aliases.roll_back(name, expected, precondition=condition), response)


@router.delete("/{name}", status_code=204, responses=problems(NotFound, PreconditionFailed))
def delete_alias(context: Ctx, name: Name, condition: Condition) -> None:
    """The models stay."""
    context.service.aliases.delete(name, precondition=condition)


def _etag(model_id: str) -> str:
    return f'"{model_id}"'


def _matches(header: str, model_id: str | None) -> bool:
    tags = {tag.strip() for tag in header.split(",")}
    return model_id is not None and not tags.isdisjoint({"*", _etag(model_id)})


def _tagged(alias: Alias, response: Response) -> Alias:
    response.headers["etag"] = _etag(alias.model)
    return alias
