"""Two instructions that numba has no name for. Kernels of `bigtree.jit` call them."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

CACHE_LINE = 64  # bytes
_INT32 = ir.IntType(32)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of `array[index]`, which are the first two arguments."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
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
def touch(_typing: Any, array: Any, index: Any) -> Any:
    """Load `array[index]` for nothing. Unlike a prefetch, that also maps its page."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.load_atomic(_address(context, builder, signature, arguments), "monotonic", array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return numba.void(array, numba.int64), generate
