"""Replies that link to the pictures and pages that apply."""

from typing import Any

import orjson
from fastapi import Response
from pydantic import Field

from statserve.api.context import Context
from statserve.api.http.replies import json_reply
from statserve.models.model import ModelInfo
from statserve.storage.jobs import Job


class LinkedModel(ModelInfo):
    links: dict[str, str] = Field(description="The report, and each picture; .png works too.")


class LinkedJob(Job):
    links: dict[str, str]


def linked_model(record: bytes | str) -> dict[str, Any]:
    """From a model's JSON."""
    info: dict[str, Any] = orjson.loads(record)
    home = f"/v1/models/{info['id']}"
    return info | {"links": {"report": f"{home}/report"} | {name: f"{home}/plots/{name}.svg" for name in info["plots"]}}


def model_reply(info: ModelInfo, status: int = 200) -> Response:
    location = {"location": f"/v1/models/{info.id}"} if status == 201 else None
    return json_reply(linked_model(info.model_dump_json()), status, location)


def linked_job(job: Job, result: bytes = b"null") -> dict[str, Any]:
    home = f"/v1/jobs/{job.id}"
    links = {"self": home, "report": f"{home}/report"}
    if job.status == "succeeded" and job.kind != "fit":
        links |= {"plot": f"{home}/plot.svg", "csv": f"{home}/result.csv"}
        links |= {"fits": f"{home}/fits.svg"} if _has_curves(result) else {}
    content = linked_model(result) if job.kind == "fit" and result != b"null" else orjson.Fragment(result)
    return job.model_dump() | {"result": content, "links": links}


def accepted(context: Context, job: Job) -> Response:
    context.runner.wake()
    return json_reply(linked_job(job), 202, {"location": f"/v1/jobs/{job.id}"})


def _has_curves(result: bytes) -> bool:
    return result.endswith(b'"curves":true}')
