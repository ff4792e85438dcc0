"""Replies that link to the pictures and pages that apply."""

from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Response
from pydantic import Field, JsonValue

from statserve.api.context import Context
from statserve.api.http.replies import JSON, dumps, json_reply
from statserve.insights.comparison_specs import ModelComparisonResult
from statserve.models.comparison_specs import ComparisonResult
from statserve.models.info import ModelInfo
from statserve.simulation.results import SimulationResult
from statserve.storage.jobs import Job

# A reply is built as JSON, since a stored result may be too large to parse. The classes here document its shape.
JsonObject = dict[str, Any]

NO_RESULT = b"null"
# A simulation's result ends with flags that say which further plots apply.
FLAGS_BYTES = 40
_FLAGGED_PLOTS = {"fits": b'"curves":true', "boundary": b'"boundary":true'}


class LinkedModel(ModelInfo):
    links: dict[str, str] = Field(description="The report, and each picture; .png works too.")


class ListedModel(LinkedModel):
    metrics: dict[str, dict[str, JsonValue] | None] = Field(  # type: ignore[assignment]
        description="The model's own `metrics`, without their confusion matrices."
    )


class LinkedJob(Job):
    result: SimulationResult | ComparisonResult | ModelComparisonResult | LinkedModel | None = Field(  # type: ignore[assignment]
        None, description="By the job's `kind`, once it has succeeded. Lists leave it out."
    )
    links: dict[str, str]


def linked_model(context: Context, record: bytes | str) -> JsonObject:
    """From a model's JSON."""
    info: JsonObject = orjson.loads(record)
    home = context.url(f"/v1/models/{info['id']}")
    plots = {name: f"{home}/plots/{name}.svg" for name in info["plots"]}
    return info | {"links": {"report": f"{home}/report", **plots}}


def model_reply(context: Context, info: ModelInfo) -> Response:
    return json_reply(linked_model(context, info.model_dump_json()))


def created_model(context: Context, info: ModelInfo) -> Response:
    location = {"location": context.url(f"/v1/models/{info.id}")}
    return json_reply(linked_model(context, info.model_dump_json()), HTTPStatus.CREATED, location)


def job_json(context: Context, job: Job, result: bytes = NO_RESULT) -> bytes:
    """`result` is as it was stored, and is copied only once."""
    home = context.url(f"/v1/jobs/{job.id}")
    links = {"self": home, "report": f"{home}/report"}
    if job.status == "succeeded" and job.kind != "fit":
        links["plot"] = f"{home}/plot.svg"
        links["csv"] = f"{home}/result.csv"
        ending = result[-FLAGS_BYTES:]
        links |= {name: f"{home}/{name}.svg" for name, flag in _FLAGGED_PLOTS.items() if flag in ending}
    if job.kind == "fit" and result != NO_RESULT:
        result = dumps(linked_model(context, result))
    fields = dumps(job.model_dump(exclude={"result"})).removesuffix(b"}")
    return b"".join([fields, b',"result":', result, b',"links":', dumps(links), b"}"])


def job_reply(context: Context, job: Job, result: bytes = NO_RESULT) -> Response:
    return Response(job_json(context, job, result), media_type=JSON)


def accepted(context: Context, job: Job) -> Response:
    context.runner.wake()
    location = {"location": context.url(f"/v1/jobs/{job.id}")}
    return Response(job_json(context, job), HTTPStatus.ACCEPTED, location, JSON)
