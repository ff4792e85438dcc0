"""For OpenAPI: the bodies of other tools' protocols, which their routes read themselves."""

from typing import Any

import msgspec
from pydantic.json_schema import models_json_schema

from statserve.api.protocols.mlflow import InvocationRequest
from statserve.api.protocols.tensors import InferenceRequest


def protocol_schemas() -> dict[str, Any]:
    _, v2 = msgspec.json.schema_components([InferenceRequest], ref_template="#/components/schemas/{name}")
    _, mlflow = models_json_schema([(InvocationRequest, "validation")], ref_template="#/components/schemas/{model}")
    return {**v2, **mlflow["$defs"]}
