"""The vector operations that the extractors need and that numba does not find in short loops by itself.

They work on stretches of flat, contiguous arrays and check no bounds. LLVM fits them to the processor at hand.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import NDArray

LANES = 8
NEURON_LANES = 16


@njit(cache=True, nogil=True)
def aligned_zeros(length: int) -> NDArray[np.float64]:
    """Zeros that start on a cache line, so that no vector of them straddles two."""
    spare = np.zeros(length + LANES)
    skip = -np.int64(spare.ctypes.data // 8) % LANES
    return spare[skip : skip + length]


@intrinsic
def add_scaled(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, scale: Any) -> Any:
    """`target[target_at:][:LANES] += scale * source[source_at:][:LANES]`, for floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into, old, values, scales = _operands(context, builder, signature, arguments, LANES)
        builder.store(builder.fadd(old, builder.fmul(scales, values)), into, align=4)

    return types.void(target, types.intp, target, types.intp, target.dtype), generate


@intrinsic
def leak_and_add(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, leak: Any) -> Any:
    """Move `NEURON_LANES` int32 potentials towards zero by `leak`, add as many weights, and return the highest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        into, old, weights, most = _operands(context, builder, signature, arguments, NEURON_LANES)
        least = builder.sub(most.type(None), most)
        leaked = builder.select(builder.icmp_signed(">", old, most), most, old)
        leaked = builder.select(builder.icmp_signed("<", leaked, least), least, leaked)
        new = builder.add(builder.sub(old, leaked), weights)
        builder.store(new, into, align=4)
        highest = ir.FunctionType(new.type.element, [new.type])
        name = f"llvm.vector.reduce.smax.v{NEURON_LANES}i32"
        return builder.call(get_or_insert_function(builder.module, highest, name), [new])

    return types.int32(target, types.intp, target, types.intp, types.int32), generate


def _operands(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> tuple[Any, Any, Any, Any]:
    """The target's address, then as vectors the target, the source and the last argument in every lane."""
    vector = ir.VectorType(arguments[4].type, lanes)
    addresses = []
    for position in (0, 2):
        array = context.make_array(signature.args[position])(context, builder, arguments[position])
        addresses.append(builder.bitcast(builder.gep(array.data, [arguments[position + 1]]), vector.as_pointer()))
    first = builder.insert_element(vector(ir.Undefined), arguments[4], ir.IntType(32)(0))
    repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))
    return addresses[0], builder.load(addresses[0], align=4), builder.load(addresses[1], align=4), repeated
