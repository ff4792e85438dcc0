import subprocess
import sys

CALLEE = """
from statserve.numerics.arrays import tight

@tight
def scaled(x: float) -> float:
    return {} * x
"""
CALLER = """
from statserve.numerics.arrays import tight
from callee import scaled

@tight
def shifted(x: float) -> float:
    return scaled(x) + 1
"""


def test_a_cached_kernel_is_compiled_again_when_one_that_it_calls_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    for factor in (2, 30):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        command = [sys.executable, "-c", "from caller import shifted; print(shifted(1.0))"]
        assert float(subprocess.check_output(command, cwd=tmp_path)) == factor + 1
