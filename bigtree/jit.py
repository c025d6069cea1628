"""How hot loops are compiled: serial, without the GIL, and cached on disk."""

import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from bigtree.version import SOURCES

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> str:
    """Named after every source file that mentions this one, since numba misses an edit to a callee in another."""
    versions = f"{sys.version} {numba.__version__} {llvmlite.binding.get_host_cpu_name()} {__file__}".encode()
    digest = hashlib.sha256(b"".join([versions, *(each for each in SOURCES if b"bigtree.jit" in each)])).hexdigest()
    home = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return str(Path(home, "bigtree", digest[:16]))


CACHE_FOLDER = _cache_folder()


class _QuickCache(FunctionCache):
    """numba would first import all that compiling needs, which takes longer than growing a small tree."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


_Cache = _QuickCache if numba.version_info.short == (0, 68) else FunctionCache  # the version that it is tested with


def _compile(function: Function, **options: bool) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    callers_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, CACHE_FOLDER
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:
        pass  # No folder is writable, so each run compiles afresh.
    finally:
        numba.config.CACHE_DIR = callers_folder
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that may allocate arrays."""
    return _compile(function)


def loop(function: Function) -> Function:
    """Compile a function that allocates nothing, and so can slice arrays without counting references."""
    return _compile(function, _nrt=False)


def step(function: Function) -> Function:
    """Compile a few lines that are inlined into the loops that call them. Python cannot call them.

    Like a loop, they count no references, and so must not return an array.
    """
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)
