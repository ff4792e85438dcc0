"""/v1/aliases"""

from typing import Annotated

from fastapi import APIRouter, Body, Path
from pydantic import Field

from statserve.api import examples
from statserve.api.context import Ctx
from statserve.api.http.problems import problems
from statserve.api.http.replies import Cursor, Limit, Page
from statserve.errors import Conflict, InsufficientStorage, NotFound
from statserve.storage.aliases import Alias
from statserve.values import Spec

router = APIRouter(prefix="/v1/aliases", tags=["Aliases"])

Name = Annotated[str, Path(openapi_examples=examples.ids("live"))]


class Pointing(Spec):
    model: str
    force: bool = Field(False, description="Move even if that would break the alias's callers.")


class Rollback(Spec):
    expected: str | None = Field(None, alias="from", description="The model that you believe it points at now.")


@router.put("/{name}", responses=problems(NotFound, Conflict, InsufficientStorage))
def move_alias(
    context: Ctx, name: Name, body: Annotated[Pointing, Body(examples=[{"model": "example-regression"}])]
) -> Alias:
    """Create or move an alias, atomically. A move that would break its callers, as by a new column, is refused."""
    return context.service.aliases.point(name, body.model, body.force)


@router.get("")
def list_aliases(context: Ctx, limit: Limit = 100, cursor: Cursor = None) -> Page[Alias]:
    """Every alias, with its latest moves."""
    items, after = context.service.aliases.page(limit, cursor)
    return Page(items=items, next=after)


@router.get("/{name}", responses=problems(NotFound))
def get_alias(context: Ctx, name: Name) -> Alias:
    """Where the alias points, and its latest moves."""
    return context.service.aliases.get(name)


@router.post("/{name}/rollback", responses=problems(NotFound, Conflict, InsufficientStorage))
def roll_back_alias(context: Ctx, name: Name, body: Rollback | None = None) -> Alias:
    """Go back to the model before, skipping deleted ones. With `from`, a retry cannot go back twice."""
    return context.service.aliases.roll_back(name, body.expected if body else None)


@router.delete("/{name}", status_code=204, responses=problems(NotFound))
def delete_alias(context: Ctx, name: Name) -> None:
    """The models stay."""
    context.service.aliases.delete(name)
