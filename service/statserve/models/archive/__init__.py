"""A model as one file: a zip of `model.json` and raw float64 arrays. It holds no code and no pickle."""

from statserve.models.archive.files import dump, load

__all__ = ["dump", "load"]
