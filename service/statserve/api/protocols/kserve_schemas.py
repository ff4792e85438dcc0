"""The Open Inference Protocol's replies."""

from typing import Any

from pydantic import Field

from statserve.values import Label, Value


class ServerMetadata(Value):
    name: str
    version: str
    extensions: list[str]


class ServerLive(Value):
    live: bool


class ServerReady(Value):
    ready: bool


class ModelReady(Value):
    name: str
    ready: bool


class TensorMetadata(Value):
    name: str
    datatype: str
    shape: list[int] = Field(description="−1 stands for the number of rows.")


class ModelMetadata(Value):
    name: str
    versions: list[str] = Field(description="The id of the model that the name stands for now.")
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ResponseOutput(Value):
    name: str
    datatype: str
    shape: list[int]
    data: list[Label] | None = Field(None, description="Row by row. A binary output follows the JSON instead.")
    parameters: dict[str, Any] | None = None


class InferenceResponse(Value):
    model_name: str
    model_version: str = Field(description="The id of the model that answered.")
    id: str
    outputs: list[ResponseOutput]
