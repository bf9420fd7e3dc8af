"""Two instructions that numba does not reach by itself. LLVM has them for every processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CHUNK = 64


@intrinsic
def differing(typing_context: Any, first: Any, second: Any, start: Any) -> Any:
    """A bit for each of 64 bytes from `start`, set where two contiguous arrays differ."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), CHUNK)
        chunks = [
            builder.load(_address(context, builder, *each, arguments[2], vector), align=1)
            for each in zip(signature.args[:2], arguments[:2], strict=True)
        ]
        return builder.bitcast(builder.icmp_unsigned("!=", *chunks), ir.IntType(CHUNK))

    return types.int64(first, second, types.intp), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring an element of a contiguous array into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, at = arguments
        address = _address(context, builder, signature.args[0], values, at, ir.IntType(8))
        # For writing, into every level of the cache, as data.
        hints = [ir.IntType(32)(value) for value in (1, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in (address, *hints)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])

    return types.void(array, types.intp), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, to: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), to.as_pointer())
