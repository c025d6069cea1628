"""Two cache hints and a vector addition for the kernels of `bigtree.runtime.kernels.jit`."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from bigtree.runtime.kernels.jit import COMPILES

CACHE_LINE = 64  # bytes
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the code for the address of `array[index]`, where those are the first two arguments."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def _prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        shape = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        for_reading, keep_close, as_data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, for_reading, keep_close, as_data])
        return context.get_dummy_value()

    return numba.void(array, numba.int64), generate


@intrinsic
def _touch(_typing: Any, array: Any, index: Any) -> Any:
    """Load `array[index]` and discard it. Unlike a prefetch, that also maps its page."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.load_atomic(_address(context, builder, signature, arguments), "monotonic", array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return numba.void(array, numba.int64), generate


@intrinsic
def _add_four(_typing: Any, cells: Any, index: Any, numbers: Any) -> Any:
    """Add a tuple of four signed integers to `cells[index]` at once. `cells` is contiguous, and of int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        four, first = ir.VectorType(_INT64, 4), builder.mul(arguments[1], _INT64(4))
        address = builder.bitcast(_address(context, builder, signature, [arguments[0], first]), four.as_pointer())
        terms = four(None)
        for lane in range(4):
            term = builder.sext(builder.extract_value(arguments[2], lane), _INT64)
            terms = builder.insert_element(terms, term, _INT32(lane))
        builder.store(builder.add(builder.load(address, align=8), terms), address, align=8)
        return context.get_dummy_value()

    return numba.void(cells, numba.int64, numbers), generate


def _plain_add_four(cells: np.ndarray, index: int | np.integer, numbers: tuple) -> None:
    """Add four integers to `cells[index]`."""
    cells[index] += numbers


def _plain_prefetch(array: np.ndarray, index: int | np.integer) -> None:
    """Do nothing. A prefetch beyond the array is harmless."""


def _plain_touch(array: np.ndarray, index: int | np.integer) -> None:
    """Load an item, which must exist."""
    array.item(int(index))


prefetch = _prefetch if COMPILES else _plain_prefetch
add_four = _add_four if COMPILES else _plain_add_four
touch = _touch if COMPILES else _plain_touch
