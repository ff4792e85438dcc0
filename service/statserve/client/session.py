"""The client, and the datasets, models and jobs that it hands out."""

import io
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
from tqdm.auto import tqdm

from statserve.client.bodies import ARROW, Rows, as_json, body, is_frame
from statserve.client.errors import JobFailed, StatserveError, checked

Json = dict[str, Any]
MethodSpec = str | Mapping[str, Any]


class Client:
    """Only a full queue (429) and a failed connection are retried: any other request may have taken effect."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", key: str | None = None, timeout: float = 660, retries: int = 5
    ) -> None:
        key = key or os.environ.get("STATSERVE_API_KEY") or os.environ.get("STATSERVE_PREDICT_KEY")
        self._http = httpx.Client(
            base_url=url, timeout=timeout, headers={"authorization": f"Bearer {key}"} if key else {}
        )
        self._retries = retries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def request(
        self, method: str, path: str, content: bytes | None = None, accept: str = "*/*", /, **query: Any
    ) -> httpx.Response:
        """Any call of the API. `json` is a body, and other keywords are the query. A problem is a StatserveError."""
        content = as_json(query.pop("json")) if "json" in query else content
        query = {name: value for name, value in query.items() if value is not None}

        def send() -> httpx.Response:
            # httpx copies what is left of a bytes body after each write; a file goes piece by piece.
            stream = io.BytesIO(content) if content and len(content) > 2**20 else content
            return self._http.request(method, path, content=stream, params=query, headers={"accept": accept})

        for attempt in range(self._retries):
            try:
                reply = send()
            except (httpx.ConnectError, httpx.ConnectTimeout):
                time.sleep(0.1 * 2**attempt)
                continue
            if reply.status_code != 429:
                return checked(reply)
            time.sleep(float(reply.headers.get("retry-after", 1)))
        return checked(send())

    def upload(self, rows: Rows, **options: Any) -> "Dataset":
        """A file's path, a pandas or polars frame, or records. `options` are the upload's, such as `sheet`."""
        name = {"name": Path(rows).name} if isinstance(rows, str | os.PathLike) else {}
        return Dataset(self, self.request("POST", "/v1/datasets", body(rows), **name | options).json())

    def sample(self, population: Mapping[str, Any], n: int, **spec: Any) -> "Dataset":
        return Dataset(self, self._post("/v1/datasets/sample", population=population, n=n, **spec))

    def dataset(self, dataset_id: str) -> "Dataset":
        return Dataset(self, {"id": dataset_id})

    def model(self, ref: str) -> "Model":
        """By id or alias. It asks the server nothing yet, so a predict key is enough. It follows an alias."""
        return Model(self, {"id": ref})

    def job(self, job_id: str) -> "Job":
        return Job(self, self.request("GET", f"/v1/jobs/{quote(job_id, safe='')}").json())

    def fit(self, data: "Dataset | Rows", target: str, method: MethodSpec = "ols", **spec: Any) -> "Model":
        """`data` is a Dataset, its id, or what `upload` takes. `spec` has a fit's other fields, such as `test`."""
        return Model(
            self, self._post("/v1/models", dataset=self._stored(data), target=target, method=_method(method), **spec)
        )

    def compare(
        self, data: "Dataset | Rows", target: str, methods: Sequence[MethodSpec], progress: bool = True, **spec: Any
    ) -> Json:
        """The methods' ranking, as `{rows, notes}`."""
        spec |= {"dataset": self._stored(data), "target": target, "methods": list(map(_method, methods))}
        return Job(self, self._post("/v1/comparisons", **spec)).result(progress)

    def submit(self, population: Mapping[str, Any], methods: Sequence[MethodSpec], **spec: Any) -> "Job":
        """Start a simulation, without waiting for it."""
        return Job(
            self, self._post("/v1/simulations", population=population, methods=list(map(_method, methods)), **spec)
        )

    def simulate(
        self, population: Mapping[str, Any], methods: Sequence[MethodSpec], progress: bool = True, **spec: Any
    ) -> Json:
        """Run a simulation with a progress bar, and return `{rows, notes}`."""
        return self.submit(population, methods, **spec).result(progress)

    def import_model(self, path: str | os.PathLike[str], alias: str | None = None) -> "Model":
        return Model(self, self.request("POST", "/v1/models/import", Path(path).read_bytes(), alias=alias).json())

    def move_alias(self, name: str, model: "Model | str", force: bool = False) -> None:
        ref = model if isinstance(model, str) else model.id
        self.request("PUT", f"/v1/aliases/{quote(name, safe='')}", json={"model": ref, "force": force})

    def roll_back(self, name: str, expected: "Model | str") -> "Model":
        """Undo the alias's move to `expected`, and return the model that it points at again."""
        model_id = expected if isinstance(expected, str) else expected["id"]
        return self.model(self._post(f"/v1/aliases/{quote(name, safe='')}/rollback", **{"from": model_id})["model"])

    def _post(self, path: str, /, **spec: Any) -> Json:
        reply: Json = self.request("POST", path, json=spec).json()
        return reply

    def _stored(self, data: "Dataset | Rows") -> str:
        return _dataset_id(data) or self.upload(data).id


class _Resource(Mapping[str, Any]):
    """Reads like the server's JSON reply, which is fetched when first needed."""

    _collection: str

    def __init__(self, client: Client, info: Json) -> None:
        self._client, self._info = client, info
        self.id: str = info["id"]

    @property
    def info(self) -> Json:
        return self._info if len(self._info) > 1 else self._get("")

    def __getitem__(self, name: str) -> Any:
        return self.info[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.info)

    def __len__(self) -> int:
        return len(self.info)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def delete(self) -> None:
        self._call("DELETE", "")

    def _call(
        self, method: str, tail: str, content: bytes | None = None, accept: str = "*/*", /, **query: Any
    ) -> httpx.Response:
        return self._client.request(
            method, f"/v1/{self._collection}/{quote(self.id, safe='')}{tail}", content, accept, **query
        )

    def _get(self, tail: str, **query: Any) -> Json:
        reply: Json = self._call("GET", tail, **query).json()
        return reply

    def _save(self, tail: str, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self._call("GET", tail).content)


class Dataset(_Resource):
    _collection = "datasets"

    def rows(self, offset: int = 0, limit: int = 100) -> list[Json]:
        return list(self._get("/rows", offset=offset, limit=limit)["rows"])


class Model(_Resource):
    _collection = "models"

    def predict(self, rows: Dataset | Rows, **options: Any) -> list[Any]:
        """One prediction for each row."""
        if options.keys() & {"keep", "interval"}:
            raise TypeError("predict returns only the predictions. For keep or interval, call answer.")
        if is_frame(rows):
            import polars as pl

            reply = self._call("POST", "/predict", body(rows), ARROW, **options)
            return pl.read_ipc_stream(reply.content)["prediction"].to_list()
        answer = self.answer(rows, **options)
        for note in answer.get("notes", ()):
            if note["code"] == "empty_rows_among_data":
                remedy = "The predictions would not line up with the file. Remove or fill it, or call answer."
                raise StatserveError(note["code"], f"{note['message']} {remedy}")
        return list(answer["predictions"])

    def answer(self, rows: Dataset | Rows, **options: Any) -> Json:
        """The whole reply: `{model, predictions}`, with any `notes` and `keep`."""
        return self._ask("predict", rows, options)

    def intervals(
        self, rows: Dataset | Rows, level: float = 0.95, interval: str = "prediction", **options: Any
    ) -> Json:
        """`{predictions, lower, upper}`."""
        return self.answer(rows, interval=interval, level=level, **options)

    def probabilities(self, rows: Dataset | Rows, **options: Any) -> Json:
        """`{classes, probabilities, predictions}`."""
        return self._ask("probabilities", rows, options)

    def evaluate(self, rows: Dataset | Rows, **options: Any) -> Json:
        return self._ask("evaluate", rows, options)

    def summary(self) -> Json:
        return self._get("/summary")

    def path(self) -> list[Json]:
        return list(self._get("/path")["rows"])

    def export(self, path: str | os.PathLike[str]) -> None:
        self._save("/export", path)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        self._save("/report", path)

    def save_plot(self, name: str, path: str | os.PathLike[str]) -> None:
        """As SVG or PNG, by the path's suffix."""
        self._save(f"/plots/{name}{Path(path).suffix}", path)

    def _ask(self, verb: str, rows: Dataset | Rows, options: Json) -> Json:
        content = as_json({"dataset": stored}) if (stored := _dataset_id(rows)) else body(rows)
        reply: Json = self._call("POST", f"/{verb}", content, **options).json()
        return reply


class Job(_Resource):
    _collection = "jobs"

    def result(self, progress: bool = True) -> Json:
        """Wait for the job. Interrupting the wait cancels it."""
        with tqdm(total=self["progress"]["total"], desc=self["kind"], unit="batch", disable=not progress) as bar:
            try:
                while self["status"] in ("queued", "running"):
                    self._info = self._get("", wait=0.5 if progress else 30)
                    bar.update(self["progress"]["done"] - bar.n)
            except KeyboardInterrupt:
                self.cancel()
                raise
        if self["status"] != "succeeded":
            raise JobFailed(**self["error"] or {"code": "cancelled", "detail": f"{self.id} was cancelled."})
        return dict(self["result"])

    def cancel(self) -> None:
        self._info = self._call("POST", "/cancel").json()

    def save_report(self, path: str | os.PathLike[str]) -> None:
        self._save("/report", path)

    def save_plot(self, path: str | os.PathLike[str]) -> None:
        """As SVG or PNG, by the path's suffix."""
        self._save(f"/plot{Path(path).suffix}", path)


def _dataset_id(data: Dataset | Rows) -> str | None:
    if isinstance(data, str) and re.fullmatch(r"ds_[0-9a-f]{16}|example-(regression|classes)", data):
        return data
    return data.id if isinstance(data, Dataset) else None


def _method(method: MethodSpec) -> Mapping[str, Any]:
    return {"kind": method} if isinstance(method, str) else method
