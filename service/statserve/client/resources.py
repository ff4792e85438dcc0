"""The datasets, models and jobs that the client hands out."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from tqdm.auto import tqdm

from statserve.client.bodies import ARROW, Rows, as_json, body, is_frame, small_frame_as_json
from statserve.client.connection import Connection, Json, path_of
from statserve.client.errors import JobFailed, StatserveError

FilePath = str | os.PathLike[str]

POLL_SECONDS_WITH_BAR = 0.5
POLL_SECONDS = 30
_DATASET_ID = re.compile(r"ds_[0-9a-f]{16}|example-(regression|classes)")


class _Resource(Mapping[str, Any]):
    """Reads like the server's JSON reply, which is fetched when needed if only the id is known."""

    _collection: ClassVar[str]

    def __init__(self, connection: Connection, info: Json) -> None:
        self.id: str = info["id"]
        self._connection = connection
        self._info = info
        self._path = path_of(self._collection, self.id)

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
        self._connection.request("DELETE", self._path)

    def _get(self, tail: str, /, **query: Any) -> Json:
        return self._connection.get(self._path + tail, **query)

    def _save(self, tail: str, path: FilePath, /, **query: Any) -> None:
        Path(path).write_bytes(self._connection.request("GET", self._path + tail, query=query).content)


class Dataset(_Resource):
    _collection = "datasets"

    def rows(self, offset: int = 0, limit: int = 100) -> list[Json]:
        return list(self._get("/rows", offset=offset, limit=limit)["rows"])


class Model(_Resource):
    _collection = "models"

    def predict(self, rows: Dataset | Rows, **options: Any) -> list[Any]:
        """One prediction for each row."""
        if options.keys() & {"keep", "interval"}:
            raise TypeError("predict returns only the predictions. For keep or an interval, call answer.")
        if is_frame(rows):
            return self._predict_frame(rows, options)
        answer = self.answer(rows, **options)
        for note in answer.get("notes", ()):
            if note["code"] == "empty_rows_among_data":
                remedy = "The predictions would not line up with the file. Remove or fill it, or call answer."
                raise StatserveError(note["code"], f"{note['message']} {remedy}")
        return list(answer["predictions"])

    def answer(self, rows: Dataset | Rows, **options: Any) -> Json:
        """The whole reply: `{model, predictions}`, with any `notes` and `keep`."""
        return self._ask("predict", _rows_body(rows), options)

    def intervals(
        self, rows: Dataset | Rows, level: float = 0.95, interval: str = "prediction", **options: Any
    ) -> Json:
        """`{predictions, lower, upper}`."""
        return self.answer(rows, interval=interval, level=level, **options)

    def probabilities(self, rows: Dataset | Rows, **options: Any) -> Json:
        """`{classes, probabilities, predictions}`."""
        return self._ask("probabilities", _rows_body(rows), options)

    def evaluate(self, rows: Dataset | Rows, **options: Any) -> Json:
        return self._ask("evaluate", _rows_body(rows), options)

    def explain(self, rows: Dataset | Rows, label: object = None, **options: Any) -> Json:
        """`{baseline, contributions, scale, predictions}`. `label` picks one of more than two classes."""
        return self._ask("explain", _rows_body(rows), {"class": label} | options)

    def effects(self, label: object = None) -> Json:
        """`{rows, scale}`: each column's importance and curve, the most important first."""
        return self._get("/effects", **{"class": label})

    def drift(self, rows: Dataset | Rows, label: object = None, **options: Any) -> Json:
        """`{drifted, rows}`: how each input has changed since training."""
        return self._ask("drift", _rows_body(rows), {"class": label} | options)

    def thresholds(self) -> Json:
        """`{rows, best, calibration}`, for two classes, from held-out rows."""
        return self._get("/thresholds")

    def schema(self) -> Json:
        """One input row, as JSON Schema."""
        return self._get("/schema")

    def summary(self) -> Json:
        return self._get("/summary")

    def path(self) -> list[Json]:
        return list(self._get("/path")["rows"])

    def export(self, path: FilePath) -> None:
        self._save("/export", path)

    def save_report(self, path: FilePath) -> None:
        self._save("/report", path)

    def save_plot(self, name: str, path: FilePath, **options: Any) -> None:
        """As SVG or PNG, by the path's suffix."""
        self._save(f"/plots/{name}{Path(path).suffix}", path, **options)

    def _predict_frame(self, frame: Rows, options: Json) -> list[Any]:
        if content := small_frame_as_json(frame):
            return list(self._ask("predict", content, options)["predictions"])
        import polars as pl

        path = f"{self._path}/predict"
        reply = self._connection.request(
            "POST", path, content=body(frame), query=options, accept=ARROW, only_reads=True
        )
        return pl.read_ipc_stream(reply.content)["prediction"].to_list()

    def _ask(self, verb: str, content: bytes, options: Json) -> Json:
        path = f"{self._path}/{verb}"
        reply: Json = self._connection.request("POST", path, content=content, query=options, only_reads=True).json()
        return reply


class Job(_Resource):
    _collection = "jobs"

    def result(self, *, progress: bool = True) -> Json:
        """Wait for the job. Interrupting the wait cancels it."""
        with tqdm(total=self["progress"]["total"], desc=self["kind"], unit="batch", disable=not progress) as bar:
            try:
                while self["status"] in ("queued", "running"):
                    self._info = self._get("", wait=POLL_SECONDS_WITH_BAR if progress else POLL_SECONDS)
                    bar.update(self["progress"]["done"] - bar.n)
            except KeyboardInterrupt:
                self.cancel()
                raise
        if self["status"] == "succeeded":
            return dict(self["result"])
        if self["error"]:
            raise JobFailed(self["error"]["code"], self["error"]["detail"])
        raise JobFailed("cancelled", f"{self.id} was cancelled.")

    def cancel(self) -> None:
        self._info = self._connection.request("POST", f"{self._path}/cancel").json()

    def save_report(self, path: FilePath) -> None:
        self._save("/report", path)

    def save_plot(self, path: FilePath, name: str = "plot") -> None:
        """As SVG or PNG, by the path's suffix. A simulation may also have the plots `fits` and `boundary`."""
        self._save(f"/{name}{Path(path).suffix}", path)


def dataset_id(data: Dataset | Rows) -> str | None:
    if isinstance(data, str) and _DATASET_ID.fullmatch(data):
        return data
    return data.id if isinstance(data, Dataset) else None


def _rows_body(rows: Dataset | Rows) -> bytes:
    if stored := dataset_id(rows):
        return as_json({"dataset": stored})
    return (small_frame_as_json(rows) if is_frame(rows) else None) or body(rows)
