"""The client."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import httpx

from statserve.client.bodies import Rows, as_json, body
from statserve.client.connection import Connection, Json, path_of
from statserve.client.resources import Dataset, FilePath, Job, Model, dataset_id

MethodSpec = str | Mapping[str, Any]


class Client:
    """The key defaults to STATSERVE_API_KEY, and then to STATSERVE_PREDICT_KEY."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", key: str | None = None, timeout: float = 660, retries: int = 5
    ) -> None:
        self._connection = Connection(url, key, timeout, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def request(
        self, method: str, path: str, content: bytes | None = None, accept: str = "*/*", /, **query: Any
    ) -> httpx.Response:
        """Any call of the API. `json` is a body, and other keywords are the query. A problem is a StatserveError."""
        if "json" in query:
            content = as_json(query.pop("json"))
        return self._connection.request(method, path, content=content, query=query, accept=accept)

    def upload(self, rows: Rows, **options: Any) -> Dataset:
        """A file's path, a pandas or polars frame, or records. `options` are the upload's, such as `sheet`."""
        if isinstance(rows, str | os.PathLike):
            options.setdefault("name", Path(rows).name)
        return Dataset(self._connection, self.request("POST", "/v1/datasets", body(rows), **options).json())

    def sample(self, population: Mapping[str, Any], n: int, **spec: Any) -> Dataset:
        spec |= {"population": population, "n": n}
        return Dataset(self._connection, self._connection.post("/v1/datasets/sample", spec))

    def dataset(self, dataset_id: str) -> Dataset:
        return Dataset(self._connection, {"id": dataset_id})

    def model(self, ref: str) -> Model:
        """By id or alias. It asks the server nothing yet, so a predict key is enough. It follows an alias."""
        return Model(self._connection, {"id": ref})

    def job(self, job_id: str) -> Job:
        return Job(self._connection, self._connection.get(path_of("jobs", job_id)))

    def fit(self, data: Dataset | Rows, target: str, method: MethodSpec | None = None, **spec: Any) -> Model:
        """`data` is a Dataset, its id, or what `upload` takes. `spec` has a fit's other fields, such as `test`.

        With no `method`, the server chooses one.
        """
        spec |= {"dataset": self._stored(data), "target": target}
        if method is not None:
            spec["method"] = _method(method)
        return Model(self._connection, self._connection.post("/v1/models", spec))

    def compare(
        self, data: Dataset | Rows, target: str, methods: Sequence[MethodSpec], *, progress: bool = True, **spec: Any
    ) -> Json:
        """The methods' ranking, as `{rows, notes}`."""
        spec |= {"dataset": self._stored(data), "target": target, "methods": list(map(_method, methods))}
        return self._start("/v1/comparisons", spec).result(progress=progress)

    def compare_models(
        self, models: Sequence[Model | str], data: Dataset | Rows, *, progress: bool = True, **spec: Any
    ) -> Json:
        """Stored models, ranked on rows that carry the target, as `{rows, notes}`."""
        spec |= {"models": list(map(_ref, models)), "dataset": self._stored(data)}
        return self._start("/v1/comparisons", spec).result(progress=progress)

    def submit(self, population: Mapping[str, Any], methods: Sequence[MethodSpec], **spec: Any) -> Job:
        """Start a simulation, without waiting for it."""
        spec |= {"population": population, "methods": list(map(_method, methods))}
        return self._start("/v1/simulations", spec)

    def simulate(
        self, population: Mapping[str, Any], methods: Sequence[MethodSpec], *, progress: bool = True, **spec: Any
    ) -> Json:
        """Run a simulation with a progress bar, and return `{rows, notes}`."""
        return self.submit(population, methods, **spec).result(progress=progress)

    def import_model(self, path: FilePath, alias: str | None = None) -> Model:
        reply = self.request("POST", "/v1/models/import", Path(path).read_bytes(), alias=alias)
        return Model(self._connection, reply.json())

    def move_alias(self, name: str, model: Model | str, *, force: bool = False) -> None:
        self.request("PUT", path_of("aliases", name), json={"model": _ref(model), "force": force})

    def roll_back(self, name: str, expected: Model | str) -> Model:
        """Undo the alias's move to `expected`, and return the model that it points at again."""
        model_id = expected if isinstance(expected, str) else expected["id"]
        alias = self._connection.post(f"{path_of('aliases', name)}/rollback", {"from": model_id})
        return self.model(alias["model"])

    def _start(self, path: str, spec: Json) -> Job:
        return Job(self._connection, self._connection.post(path, spec))

    def _stored(self, data: Dataset | Rows) -> str:
        return dataset_id(data) or self.upload(data).id


def _ref(model: Model | str) -> str:
    return model if isinstance(model, str) else model.id


def _method(method: MethodSpec) -> Mapping[str, Any]:
    return {"kind": method} if isinstance(method, str) else method
