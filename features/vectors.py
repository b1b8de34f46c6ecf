"""The one vector instruction that the extractors need and that numba does not find in short loops by itself."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

LANES = 8


@njit(cache=True, nogil=True)
def aligned_zeros(length: int) -> NDArray[np.float64]:
    """Zeros that start on a cache line, so that no vector of them straddles two."""
    spare = np.zeros(length + LANES)
    skip = -np.int64(spare.ctypes.data // 8) % LANES
    return spare[skip : skip + length]


@intrinsic
def add_scaled(_: Any, target: Any, target_at: Any, source: Any, source_at: Any, scale: Any) -> Any:
    """`target[target_at:][:LANES] += scale * source[source_at:][:LANES]` on contiguous arrays, bounds unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(context.get_value_type(target.dtype), LANES)
        align = target.dtype.bitwidth // 8

        def address(position: int) -> Any:
            array = context.make_array(signature.args[position])(context, builder, arguments[position])
            return builder.bitcast(builder.gep(array.data, [arguments[position + 1]]), vector.as_pointer())

        first = builder.insert_element(vector(ir.Undefined), arguments[4], ir.IntType(32)(0))
        scales = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        product = builder.fmul(scales, builder.load(address(2), align=align))
        builder.store(builder.fadd(builder.load(address(0), align=align), product), address(0), align=align)

    if target.dtype != source.dtype or target.layout != "C" or source.layout != "C":
        return None
    return types.void(target, types.intp, source, types.intp, target.dtype), generate
