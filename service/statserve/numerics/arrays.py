"""Array types, and the decorators that compile loops over them."""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, cast, get_type_hints

import numpy as np
from numba import njit, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.extending import typeof_impl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Codes = NDArray[np.int32]

FLOAT_BYTES = 8

# A kernel's arguments are C-contiguous. It may write only to those marked `Out`.
Flag = Annotated[bool, types.boolean]  # numba takes no keyword-only arguments
Vector = Annotated[Floats, types.Array(types.float64, 1, "C", readonly=True)]
Matrix = Annotated[Floats, types.Array(types.float64, 2, "C", readonly=True)]
Cube = Annotated[Floats, types.Array(types.float64, 3, "C", readonly=True)]
Index = Annotated[Ints, types.Array(types.int64, 1, "C", readonly=True)]
IndexMatrix = Annotated[Ints, types.Array(types.int64, 2, "C", readonly=True)]
CodeMatrix = Annotated[Codes, types.Array(types.int32, 2, "C", readonly=True)]
OutShortMatrix = Annotated[NDArray[np.int16], types.Array(types.int16, 2, "C")]
OutShortCube = Annotated[NDArray[np.int16], types.Array(types.int16, 3, "C")]
OutMask = Annotated[Mask, types.Array(types.boolean, 1, "C")]
OutCodes = Annotated[Codes, types.Array(types.int32, 1, "C")]
OutVector = Annotated[Floats, types.Array(types.float64, 1, "C")]
OutMatrix = Annotated[Floats, types.Array(types.float64, 2, "C")]
OutCube = Annotated[Floats, types.Array(types.float64, 3, "C")]
OutCodeMatrix = Annotated[Codes, types.Array(types.int32, 2, "C")]
OutIndex = Annotated[Ints, types.Array(types.int64, 1, "C")]
OutIndexMatrix = Annotated[Ints, types.Array(types.int64, 2, "C")]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


class Kernel:
    """A function that is compiled for its annotated types, or loaded from numba's cache, when it is first needed."""

    def __init__(self, function: Callable[..., Any], *, allocates: bool) -> None:
        self._function = function
        self._allocates = allocates
        self.__module__ = function.__module__
        KERNELS.append(self)

    @cached_property
    def compiled(self) -> Any:
        # Two threads that made one of numba's types at once would get two, and the kernel would refuse the other's.
        with global_compiler_lock:
            return self._dispatcher

    @cached_property
    def _dispatcher(self) -> Any:
        signature = _argument_types(self._function)
        # numba's cache watches only a kernel's own file, but is named after the kernel. So name it after the others.
        self._function.__qualname__ = self._function.__name__ + self._digest_of_imported_kernels()
        # A kernel is inlined in those that call it. Otherwise each would hold a copy whose sums are reordered afresh,
        # all would use the copy that was loaded first, and so results would differ between processes.
        options = {"nogil": True, "cache": True, "error_model": "numpy", "forceinline": True}
        return njit(signature, _nrt=self._allocates, **options)(self._function)

    def _digest_of_imported_kernels(self) -> str:
        imported = _kernel_modules(self.__module__) - {self.__module__}
        sources = [inspect.getsource(sys.modules[module]) for module in sorted(imported)]
        return f"_{zlib.crc32(''.join(sources).encode()):x}" if sources else ""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.compiled(*arguments, **named)


KERNELS: list[Kernel] = []


def _kernel_modules(module: str) -> set[str]:
    """Itself, those whose kernels or steps it imports, and so on."""
    imported = {each.__module__ for each in vars(sys.modules[module]).values() if isinstance(each, Kernel | Dispatcher)}
    return {module}.union(*map(_kernel_modules, imported - {module}))


@typeof_impl.register(Kernel)  # type: ignore[untyped-decorator]
def _type_of_kernel(value: Kernel, context: Any) -> Any:
    """Lets one kernel call another."""
    return types.Dispatcher(value.compiled)


def numba_type(hint: Any) -> Any:
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(_argument_types(hint), hint)
    return _SCALARS.get(hint) or hint.__metadata__[0]


def _argument_types(annotated: Any) -> tuple[Any, ...]:
    """Of a function's arguments, or of a NamedTuple's fields, whose arrays must all be writable."""
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(numba_type(hint) for name, hint in hints.items() if name != "return")


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Kernels are serial and release the GIL: numba's own threads can abort when called from two threads."""
    return cast(F, Kernel(function, allocates=True))


def tight[F: Callable[..., Any]](function: F) -> F:
    """A kernel that makes no arrays. Its slices then need no reference counts, which are costly in inner loops."""
    return cast(F, Kernel(function, allocates=False))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A step of a kernel."""
    return cast(F, njit(inline="always", error_model="numpy")(function))


def reordered[F: Callable[..., Any]](function: F) -> F:
    """A step of a kernel whose sums may be taken in any order, which lets them use vector instructions."""
    return cast(
        F, njit(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", _nrt=False, forceinline=True)(function)
    )
