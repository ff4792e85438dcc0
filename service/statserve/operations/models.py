"""Making models: by fitting, or from a file."""

import re

from statserve.models import archive
from statserve.models.fitting import fit_model
from statserve.models.info import ModelInfo
from statserve.models.model import Model
from statserve.models.specs import FitSpec, TrainingSpec
from statserve.operations.service import Service
from statserve.runtime.control import Cancelled, checkpoint, reserve
from statserve.storage.aliases import check_name
from statserve.storage.store import new_id
from statserve.tables.table import Table

_MODEL_ID = re.compile(r"m_[0-9a-f]{16}")
_BYTES_PER_IMPORTED_BYTE = 5  # the file, its arrays, and the file that is stored


def datasets_of(spec: TrainingSpec) -> list[str]:
    """The training dataset, then the test dataset if there is one."""
    if spec.test and spec.test.dataset is not None:
        return [spec.dataset, spec.test.dataset]
    return [spec.dataset]


def tables_of(service: Service, spec: TrainingSpec) -> tuple[Table, Table | None]:
    table, *test = map(service.datasets.table, datasets_of(spec))
    return table, test[0] if test else None


def fit(service: Service, spec: FitSpec, job_id: str | None = None, model_id: str | None = None) -> ModelInfo:
    if spec.alias is not None:
        check_name(spec.alias)
    service.store.require_room()
    table, test_table = tables_of(service, spec)
    model = fit_model(model_id or new_id("m"), table, spec, test_table)
    return _commit(service, model, spec.alias, job_id, force=spec.force)


def import_model(service: Service, content: bytes, alias: str | None, *, keep_id: bool = False) -> ModelInfo:
    if alias is not None:
        check_name(alias)
    reserve(_BYTES_PER_IMPORTED_BYTE * len(content))
    model = archive.load(content)
    model_id = model.info.id
    can_keep_id = keep_id and _MODEL_ID.fullmatch(model_id) and not service.models.find(model_id)
    return _commit(service, model.identified(model_id if can_keep_id else new_id("m")), alias, job_id=None)


def _commit(service: Service, model: Model, alias: str | None, job_id: str | None, *, force: bool = False) -> ModelInfo:
    """The model, its alias and its job's status are committed together."""

    def together() -> None:
        checkpoint()
        if alias is not None:
            service.aliases.move(alias, model.info, force=force)
        if job_id and not service.jobs.succeed(job_id, model.info.model_dump_json().encode()):
            raise Cancelled

    service.models.add(model, together)
    return model.info
