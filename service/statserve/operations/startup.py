"""What a store holds before the first request: the examples, and a replica's models."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import numpy as np
import polars as pl
from filelock import FileLock

from statserve.errors import Conflict, InvalidInput, Problem
from statserve.models.specs import FitSpec
from statserve.operations.models import fit, import_model
from statserve.operations.service import Service
from statserve.tables.table import Table

_EXAMPLE_ROWS = 300
_METHODS = {"example-regression": {"kind": "ols"}, "example-classes": {"kind": "knn", "k": 15}}


def seed_examples(service: Service) -> None:
    """Each example dataset has a model of the same id, so that the documentation's predictions run unedited."""
    with FileLock(service.store.scratch / "startup.lock"):
        for example, method in _METHODS.items():
            # Another server of a shared registry may be storing the same example.
            with suppress(Conflict):
                if not service.datasets.exists(example):
                    service.datasets.add(example, Table(_example(example)), example)
            with suppress(Conflict):
                if not service.models.find(example):
                    spec = {"dataset": example, "target": "y", "method": method, "test": {"fraction": 0.2}}
                    fit(service, FitSpec.model_validate(spec), model_id=example)
        if service.settings.load:
            _load_models(service, service.settings.load)


def _load_models(service: Service, folder: Path) -> None:
    """Models keep their ids, so that every replica names the same one in its replies."""
    paths = [path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith(".")]
    if not paths:
        raise InvalidInput("no_models", f"{folder} has no model files. Export some into it.")
    id_by_digest: dict[bytes, str] = {}  # two copies of one file are two aliases of one model
    for path in paths:
        if service.models.find(path.stem):  # another worker has loaded it
            continue
        content = path.read_bytes()
        digest = sha256(content).digest()
        try:
            if digest in id_by_digest:
                service.aliases.point(path.stem, id_by_digest[digest])
            else:
                id_by_digest[digest] = import_model(service, content, path.stem, keep_id=True).id
        except Problem as problem:
            raise InvalidInput(problem.code, f"{path}: {problem.detail}") from None


def _example(name: str) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    n = _EXAMPLE_ROWS
    if name == "example-classes":
        second = np.arange(n) % 2  # which of two half-moons
        angle = rng.uniform(0, np.pi, n)
        x1 = np.where(second, 1 - np.cos(angle), np.cos(angle)) + rng.normal(0, 0.3, n)
        x2 = np.where(second, 0.5 - np.sin(angle), np.sin(angle)) + rng.normal(0, 0.3, n)
        return pl.DataFrame({"x1": x1.round(3), "x2": x2.round(3), "y": np.where(second, "b", "a")})
    x1, x2, x3, x4 = rng.normal(size=(4, n)).round(3)
    y = 1 + 2 * x1 - x2 + 0.5 * x3**2 + rng.normal(0, 1, n)
    return pl.DataFrame({"x1": x1, "x2": x2, "x3": x3, "x4": x4, "y": y.round(3)})
