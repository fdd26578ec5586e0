"""Software prefetching, for random reads from a replay buffer that is larger than the L2 cache."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32 = ir.IntType(32)
# The arguments of llvm.prefetch: read access, maximum temporal locality, data cache.
_PREFETCH_ARGUMENTS = (_INT32(0), _INT32(3), _INT32(1))


def _define_prefetch(_: Any, array: Any, row: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = context.make_array(array)(context, builder, arguments[0])
        row_bytes = builder.extract_value(rows.strides, 0)
        row_start = builder.gep(
            builder.bitcast(rows.data, cgutils.voidptr_t), [builder.mul(arguments[1], row_bytes)]
        )
        signature = ir.FunctionType(ir.VoidType(), [row_start.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        # A row may straddle two cache lines.
        for address in (row_start, builder.gep(row_start, [builder.sub(row_bytes, row_bytes.type(1))])):
            builder.call(function, [address, *_PREFETCH_ARGUMENTS])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate_code


prefetch: Callable[[Any, Any], None] = intrinsic(_define_prefetch)
"""In a kernel, `prefetch(array, row)` prefetches the first and last byte of `array[row]`."""
