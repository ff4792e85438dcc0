"""Whether the parts of an imported model agree, so that no kernel or picture can go wrong on them."""

from statserve.models.model import Model
from statserve.values import require


def check_model(model: Model) -> None:
    """Raise ValueError unless they do."""
    info = model.info
    schema = model.schema
    schema.check()
    n_classes = len(schema.classes or ())
    described = (info.classes, info.features, info.inputs, info.target, info.task == "classification")
    require(
        described == (schema.classes, schema.names, schema.inputs, schema.target, n_classes > 0), "its parts disagree"
    )
    require(isinstance(info.method.get("kind"), str), "its method is unknown")
    require(model.family.n_classes == n_classes, "its family and its classes disagree")

    model.pipeline.preprocessor.check(schema.features)
    p = model.pipeline.preprocessor.p
    path = model.pipeline.path
    path.check(p, n_classes)
    rows = None if model.training_rows is None else model.training_rows.shape
    require(rows == (path.neighbors.y.shape if path.neighbors else None), "its row numbers do not fit")
    require(model.redundancies is None or model.redundancies.shape[:-1] == (1 + p,), "its redundancies do not fit")

    costs = model.decision.costs
    require(costs is None or (n_classes and costs.shape == (n_classes, n_classes)), "its costs do not fit its classes")
    require(model.decision.threshold is None or n_classes == 2, "its threshold is not for two classes")
    require(not (n_classes and model.intervals.methods), "its classes have intervals")
    model.intervals.check(len(schema.features), p)
    for summary in model.paths:
        summary.check(model.family.outputs)
    require(sum(summary.chosen is not None for summary in model.paths) == 1, "its path has no chosen point")
    model.diagnostics.check(len(schema.features), n_classes)
    if model.profile is not None:
        model.profile.check(schema, model.pipeline)
