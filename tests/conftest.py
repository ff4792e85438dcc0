import gc

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.servers")

from tests.jobs.samples import MEDIUM  # noqa: E402
from tests.servers import server  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would scan all the libraries that the tests import


@pytest.fixture(scope="session")
def api():
    with server() as running:
        yield running


@pytest.fixture(scope="session")
def undisturbed(api):
    """The result of the MEDIUM job when nothing goes wrong."""
    return api.result(api.submit(MEDIUM))
