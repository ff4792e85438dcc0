"""Every route is in the one table, and what the table says is what happens."""

import re

import pytest
from fastapi import Request, Response
from fastapi.routing import iter_route_contexts

from statserve.api.app import application
from statserve.api.http.policy import BodyKind, Policy, Role, Section, prediction_route
from statserve.api.http.problems import mlflow_error, problem_details, v2_error
from statserve.web import app as workbench
from tests.servers import refusal

BUILT = application(workbench.router)
OPERATIONS = [
    (method.upper(), template, operation)
    for template, methods in BUILT.app.openapi()["paths"].items()
    for method, operation in methods.items()
]


def match(method, template):
    return BUILT.table.match(method, re.sub(r"\{\w+\}", "x", template))


def test_every_route_of_the_app_is_in_the_table_and_none_hides_another():
    routes = list(iter_route_contexts(BUILT.app.routes))
    assert len(routes) == len(BUILT.table.routes)
    for route in routes:
        for method in route.methods or ["GET"]:
            assert match(method, route.path_format).template == route.path_format


def test_only_health_is_open_and_the_predict_key_only_predicts():
    for method, template, _ in OPERATIONS:
        if re.fullmatch("/health|/v2/health/.*", template):
            roles = [Role.ANYONE]
        elif re.fullmatch("/mlflow/.*/(ping|health)", template):
            roles = [Role.ANYONE, Role.PREDICTOR]
        elif re.fullmatch("/v2.*|/mlflow/.*|/v1/models/{ref}/(predict|probabilities|explain|schema)", template):
            roles = [Role.PREDICTOR]
        else:
            roles = [Role.ADMIN]
        assert match(method, template).policy.role in roles, template


def test_a_route_that_takes_files_has_a_limit_for_them():
    for method, template, operation in OPERATIONS:
        if operation.get("requestBody", {}).get("content", {}).keys() - {"application/json"}:
            assert match(method, template).policy.body in (BodyKind.ROWS, BodyKind.UPLOAD), template


@pytest.mark.parametrize("name", ["predict", "infer", "invocations", "evaluate"])
def test_an_alias_named_like_a_prediction_is_not_taken_for_one(name):
    assert BUILT.table.match("PUT", f"/v1/aliases/{name}").policy == Policy()


@pytest.mark.parametrize(
    ("path", "shape"),
    [("/v2/nothing", v2_error), ("/mlflow", mlflow_error), ("/v2x", problem_details), ("/v1/x", problem_details)],
)
def test_an_unknown_path_has_the_error_shape_of_its_section(path, shape):
    assert BUILT.table.match("GET", path).policy.errors is shape


def test_a_function_that_the_shortcut_cannot_call_is_refused_at_start_up():
    section = Section(policy=Policy())

    @section.post("/rows/{count}")
    @prediction_route
    async def rows(request: Request, count: int) -> Response: ...

    with pytest.raises(TypeError, match="count"):
        application(section)


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/v1/models", "GET, HEAD, POST"),
        ("/v1/aliases/live", "DELETE, GET, HEAD, PUT"),
        ("/v1/models/example-classes/predict", "POST"),
    ],
)
def test_allow_lists_every_method_of_the_path(api, path, allowed):
    reply = api.patch(path)
    assert allowed in refusal(reply, 405)
    assert reply.headers["allow"] == allowed
