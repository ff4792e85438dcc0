import os
from contextlib import ExitStack

import pytest

from tests import registries
from tests.storage.services import open_service


@pytest.fixture(scope="session")
def backends():
    if missing := registries.missing_programs():
        reason = f"the shared registry is not tested: {', '.join(missing)} not found (see docs/registry.md)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with registries.backends() as running:
        yield running


@pytest.fixture(params=["embedded", "shared"])
def pair(request, tmp_path):
    """Two workers on one data directory, or two servers on one registry, in this process."""
    with ExitStack() as stack:
        if request.param == "embedded":
            yield open_service(stack, tmp_path), open_service(stack, tmp_path, prepare=False)
        else:
            registry = request.getfixturevalue("backends").new_registry()
            yield open_service(stack, tmp_path / "a", **registry), open_service(stack, tmp_path / "b", **registry)


@pytest.fixture
def service(pair):
    return pair[0]
