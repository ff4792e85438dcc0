"""What exists: the truth for every worker and every server. All SQL is in this folder, the same for both databases."""

from statserve.storage.blobs import Kind
from statserve.storage.catalogue.aliases import AliasRows
from statserve.storage.catalogue.database import Database
from statserve.storage.catalogue.items import DatasetRows, ItemRows, ModelRows
from statserve.storage.catalogue.jobs import JobRows
from statserve.storage.catalogue.loose_blobs import LooseBlobRows


class Catalogue:
    """Calls that a thread makes inside `with catalogue.transaction()` are committed together, or not at all."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.transaction = database.transaction
        self.after_commit = database.after_commit
        self.datasets = DatasetRows(database)
        self.models = ModelRows(database)
        self.items: dict[Kind, ItemRows] = {"datasets": self.datasets, "models": self.models}
        self.aliases = AliasRows(database)
        self.jobs = JobRows(database)
        self.loose_blobs = LooseBlobRows(database)
