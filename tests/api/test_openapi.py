import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from statserve.api.app import routes
from tests.servers import BIN, accepted, server

DOCUMENT = json.loads((Path(__file__).parents[2] / "openapi/openapi.json").read_text())
OPERATIONS = [(method, path, each) for path, methods in DOCUMENT["paths"].items() for method, each in methods.items()]


def test_the_committed_document_is_current():
    assert routes().openapi() == DOCUMENT, "run `make openapi`"


def test_every_operation_is_grouped_and_described():
    assert all(operation["tags"] and operation["description"] for _, _, operation in OPERATIONS)


# The studies have tests of their own, and the other calls need something that the user has made.
RUNNABLE = [
    each for each in OPERATIONS if each[0] != "delete" and not re.search("simulations|jobs/|aliases/|import", each[1])
]


@pytest.mark.parametrize(("method", "path", "operation"), RUNNABLE, ids=[each[2]["operationId"] for each in RUNNABLE])
def test_every_example_runs_unedited(api, method, path, operation):
    for parameter in operation.get("parameters", []):
        if parameter["in"] == "path":
            first = (
                next(iter(parameter["examples"].values()))["value"]
                if "examples" in parameter
                else parameter["schema"]["enum"][0]
            )
            path = path.replace(f"{{{parameter['name']}}}", first)
    examples = (
        operation["requestBody"]["content"]["application/json"]["examples"]
        if method == "post"
        else {"": {"value": None}}
    )
    for each in examples.values():
        reply = api.request(method, path, json=each["value"])
        assert reply.is_success, reply.text
        assert reply.status_code != 202 or api.result(reply.json()["id"])["rows"]


def example(method, path, name):
    return DOCUMENT["paths"][path][method]["requestBody"]["content"]["application/json"]["examples"][name]["value"]


def test_the_rollback_example_runs_after_the_calls_that_it_names(api):
    api.delete("/v1/aliases/live")
    accepted(api.put("/v1/aliases/live", json=example("put", "/v1/aliases/{name}", "example")))
    accepted(api.post("/v1/models", json=example("post", "/v1/models", "retrain")))
    undone = api.post("/v1/aliases/live/rollback", json=example("post", "/v1/aliases/{name}/rollback", "undo"))
    assert accepted(undone)["model"] == "example-regression"


def test_generated_requests_get_no_500_and_no_reply_off_its_schema(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with server(
        max_fits=2_000, max_memory_bytes=3 * 10**8, max_job_seconds=1, max_request_seconds=5, processes=1
    ) as api:
        options = [
            "--checks",
            checks,
            "--seed",
            "0",
            "--max-examples",
            "20",
            "--phases",
            "examples,fuzzing",
            "--no-color",
        ]
        command = [BIN / "schemathesis", "run", f"{api.url}/openapi.json", *options, "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"})
    assert done.returncode == 0, done.stdout[-8000:]
