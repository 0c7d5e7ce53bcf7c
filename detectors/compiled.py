"""How kernels are compiled, and the array types they take.

Kernels allocate nothing, so reference counting is switched off: it would cost more than the arithmetic.
"""

import hashlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Single = np.float32

_F = TypeVar("_F", bound=Callable[..., Any])
# NaN means missing, so the fast-math flags that assume finite values stay off.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def _source_digest() -> str:
    folders = [files("detectors"), files("detectors") / "paper", files("detectors") / "adaptive"]
    sources = [file.read_bytes() for folder in folders for file in folder.iterdir() if file.name.endswith(".py")]
    return hashlib.sha256(b"".join(sorted(sources))).hexdigest()


_SOURCE_DIGEST = _source_digest()
_DISABLED = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_COMPILED: dict[Any, Callable[..., Any]] = {}


def entry(function: _F) -> _F:
    """A kernel that Python calls. Its machine code is cached on disk."""
    dispatcher: Any = numba.njit(cache=True, **_OPTIONS)(function)
    if not _DISABLED:
        # Numba watches only the entry's own file, and would run stale code after an upgrade changed a callee.
        dispatcher._cache._cache_file._source_stamp = _SOURCE_DIGEST
    return cast(_F, dispatcher)


def unchecked(function: Any, *arguments: Any) -> Any:
    """Calls an entry, which must always be given the same types.

    Working out the types of many arrays takes Numba several times longer than one row does.
    """
    if function not in _COMPILED:
        _COMPILED[function] = function if _DISABLED else function.compile(tuple(map(numba.typeof, arguments)))
    return _COMPILED[function](*arguments)


def inline(function: _F) -> _F:
    """A kernel on the path of every row, folded into its caller."""
    return cast(_F, numba.njit(forceinline=True, **_OPTIONS)(function))


def expanded(function: _F) -> _F:
    """A kernel whose body is written into its caller, as one must be that returns a tuple of records."""
    return cast(_F, numba.njit(inline="always", **_OPTIONS)(function))


def kernel(function: _F) -> _F:
    """A kernel that other kernels call."""
    return cast(_F, numba.njit(**_OPTIONS)(function))
