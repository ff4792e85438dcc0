"""Getting the kernels ready, so that the first start does not wait for them all and later requests wait for none.

`python -m statserve.operations.compiling` compiles them ahead of time.
"""

import importlib
import os
import subprocess
import sys
import threading

from statserve.numerics.arrays import KERNELS
from statserve.runtime.processes import ONE_BLAS_THREAD, begin_child

EVERY_KERNEL = "statserve.operations.service"  # importing this declares them all
NICENESS = 5


def prepare_kernels() -> None:
    """Load them from numba's cache. At the first that is not there, leave the rest to a child process."""
    for kernel in KERNELS:
        if kernel.compiled.stats.cache_misses:
            threading.Thread(target=_compile_in_child, name="compiling", daemon=True).start()
            return


def _compile_in_child() -> None:
    """A kernel that is needed meanwhile, or that the child fails to store, is compiled by whoever calls it."""
    subprocess.run([sys.executable, "-m", __name__, str(os.getpid())], env=os.environ | ONE_BLAS_THREAD, check=False)


def _compile_all() -> None:
    importlib.import_module(EVERY_KERNEL)
    # A starting server compiles least squares for its first example, and will then need neighbours for its second.
    for kernel in sorted(KERNELS, key=lambda kernel: "neighbors" not in kernel.__module__):
        kernel.compiled  # noqa: B018 - reading it compiles it


if __name__ == "__main__":
    if len(sys.argv) > 1:
        begin_child(int(sys.argv[1]), EVERY_KERNEL, NICENESS)
    _compile_all()
