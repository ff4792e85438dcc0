import os
import shutil

import pytest


def needs(program):
    """Under CI a missing program fails its test."""
    return pytest.mark.skipif(not shutil.which(program) and not os.environ.get("CI"), reason=f"needs {program} on PATH")
