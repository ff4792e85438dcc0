"""A Python client for statserve. Importing it loads none of the server."""

from statserve.client.errors import JobFailed, StatserveError
from statserve.client.resources import Dataset, Job, Model
from statserve.client.session import Client

__all__ = ["Client", "Dataset", "Job", "JobFailed", "Model", "StatserveError"]
