"""The little that the catalogue reads in the JSON that it keeps: what to find a row by, and what it depends on."""

from collections.abc import Iterator

import msgspec

from statserve.storage.catalogue.listing import keywords

IndexColumns = dict[str, str | bytes | None]

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_METRICS = msgspec.json.Decoder(dict[str, dict[str, msgspec.Raw] | None])


class _Named(msgspec.Struct):
    name: str | None = None


class _DatasetInfo(msgspec.Struct):
    id: str
    name: str | None
    columns: list[_Named]


class _DatasetRecord(msgspec.Struct):
    info: _DatasetInfo


class _Method(msgspec.Struct):
    kind: str


class _Holdout(msgspec.Struct):
    dataset: str | None = None


class _ModelRecord(msgspec.Struct):
    id: str
    dataset: str
    task: str
    target: str
    features: list[str]
    method: _Method
    name: str | None = None
    test: _Holdout | None = None


def name_in(document: bytes) -> str | None:
    """Of a model's record or a job's specification."""
    return msgspec.json.decode(document, type=_Named).name


def dataset_columns(record: bytes) -> IndexColumns:
    info = msgspec.json.decode(record, type=_DatasetRecord).info
    return {
        "folded_name": keywords([info.name]),
        "keywords": keywords([info.id, info.name, *(column.name for column in info.columns)]),
    }


def model_columns(record: bytes) -> IndexColumns:
    model = msgspec.json.decode(record, type=_ModelRecord)
    described = [model.id, model.name, model.dataset, model.task, model.method.kind, model.target]
    return {
        "dataset": model.dataset,
        "test_dataset": model.test.dataset if model.test else None,
        "keywords": keywords([*described, *model.features]),
        "listed_record": _without_confusion(record) if model.task == "classification" else None,
    }


def job_columns(job_id: str, kind: str, spec: bytes, datasets: list[str]) -> IndexColumns:
    """`datasets` are the one to train on, if any, and then the one to test on."""
    return {
        "dataset": datasets[0] if datasets else None,
        "test_dataset": datasets[1] if len(datasets) > 1 else None,
        "keywords": keywords([job_id, kind, name_in(spec), *_texts(msgspec.json.decode(spec))]),
    }


def _without_confusion(record: bytes) -> bytes:
    fields = _FIELDS.decode(record)
    metrics = _METRICS.decode(fields["metrics"])
    for part in filter(None, metrics.values()):
        part.pop("confusion", None)
    return msgspec.json.encode({**fields, "metrics": metrics})


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
