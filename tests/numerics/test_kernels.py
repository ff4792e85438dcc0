import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from statserve.numerics import arrays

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
OUTERMOST = """
from statserve.numerics.arrays import tight
from caller import shifted

@tight
def negated(x: float) -> float:
    return -shifted(x)
"""


def test_a_cached_kernel_is_compiled_again_when_one_that_it_calls_changes(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "outermost.py").write_text(OUTERMOST)
    for factor in (2, 30):
        (tmp_path / "callee.py").write_text(CALLEE.format(factor))
        command = [sys.executable, "-c", "from outermost import negated; print(negated(1.0))"]
        assert float(subprocess.check_output(command, cwd=tmp_path)) == -(factor + 1)


def test_threads_that_all_need_a_kernel_first_share_one_compilation(monkeypatch):
    def doubled(x: float) -> float:
        return 2 * x

    monkeypatch.setattr(arrays, "KERNELS", [])
    kernel = arrays.tight(doubled)
    monkeypatch.setattr(arrays, "_kernel_modules", lambda module: {module})
    with ThreadPoolExecutor(4) as threads:
        compiled = list(threads.map(lambda _: kernel.compiled, range(4)))
    assert len(set(map(id, compiled))) == 1
    assert kernel(4.0) == 8


LASSO = """
import sys, zlib, numpy as np
from statserve.numerics.design import DesignMatrix
from statserve.numerics.linear import cholesky
from statserve.numerics.linear.data import Data, Standardized
from statserve.numerics.linear.lasso import lasso_solver

for name in sys.argv[1:]:
    getattr(cholesky, name).compiled
table = np.random.default_rng(0).normal(size=(400, 91))
Z = Standardized(Data(DesignMatrix.of(table[:, 1:].copy()), table[:, :1].copy()))
print(zlib.crc32(lasso_solver(Z, 1.0).solve_path(np.geomspace(50, 0.1, 30)).coefficients.tobytes()))
"""


def test_a_result_does_not_depend_on_which_kernels_were_loaded_first():
    command = [sys.executable, "-c", LASSO]
    assert subprocess.check_output([*command, "extend", "solve", "multiply"]) == subprocess.check_output(command)
