"""Products of small float32 matrices.

BLAS first copies both operands into its own layout, which at a batch of 32 takes over a third of its time. These
matrices fit in the cache as they are. Numba cannot keep a tile in vector registers, so that part is LLVM code.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from mt_bench.arrays import Array
from mt_bench.compiling import kernel

_ROWS, _COLUMNS = 4, 16  # eight AVX2 registers; LLVM splits or joins them for other processors
_MAX_CELLS = 2**15  # of the right operand; past that, BLAS's copies pay for themselves


def _emit_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    kinds, (top, first) = signature.args[:3], arguments[3:]
    left, right, out = (context.make_array(k)(context, builder, v) for k, v in zip(kinds, arguments[:3], strict=True))
    vector, lane = ir.VectorType(ir.FloatType(), _COLUMNS), ir.IntType(32)
    zeros, all_from_lane_0 = ir.Constant(vector, None), ir.Constant(ir.VectorType(lane, _COLUMNS), None)

    def cell(array: Any, row: Any, column: Any, kind: Any) -> Any:
        down, across = cgutils.unpack_tuple(builder, array.strides)
        offset = builder.add(builder.mul(row, down), builder.mul(column, across))
        return cgutils.pointer_add(builder, array.data, offset, kind.as_pointer())

    rows = [builder.add(top, top.type(at)) for at in range(_ROWS)]
    totals = [cgutils.alloca_once(builder, vector) for _ in rows]
    for total in totals:
        builder.store(zeros, total)
    with cgutils.for_range(builder, builder.extract_value(left.shape, 1)) as inner:
        line = builder.load(cell(right, inner.index, first, vector), align=4)
        for row, total in zip(rows, totals, strict=True):
            factor = builder.insert_element(zeros, builder.load(cell(left, row, inner.index, vector.element)), lane(0))
            product = builder.fmul(builder.shuffle_vector(factor, factor, all_from_lane_0), line, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for row, total in zip(rows, totals, strict=True):
        builder.store(builder.load(total), cell(out, row, first, vector), align=4)


@intrinsic
def _tile(_context: Any, left: Any, right: Any, out: Any, top: Any, first: Any) -> Any:
    """Fill the tile of `out` whose corner is (`top`, `first`)."""
    if all(array.dtype == numba.float32 for array in (left, right, out)) and right.layout == out.layout == "C":
        return numba.void(left, right, out, numba.intp, numba.intp), _emit_tile
    return None


@kernel(nogil=True)
def multiply(left: Array, right: Array, out: Array) -> None:
    """Write `left @ right` to `out`. Only `left` may be a transposed view, and the shapes are not checked."""
    n_rows, n_columns = out.shape
    if n_rows < _ROWS or n_columns < _COLUMNS or right.size > _MAX_CELLS:
        np.dot(left, right, out)
        return
    for first in range(0, n_columns, _COLUMNS):
        for top in range(0, n_rows, _ROWS):
            # The last tile overlaps the one before it.
            _tile(left, right, out, min(top, n_rows - _ROWS), min(first, n_columns - _COLUMNS))


@kernel(nogil=True)
def transpose(matrix: Array, out: Array) -> None:
    n_rows, n_columns = matrix.shape
    for top in range(0, n_rows - 7, 8):
        for column in range(n_columns):
            for row in range(8):
                out[column, np.uintp(top + row)] = matrix[np.uintp(top + row), column]
    for row in range(n_rows - n_rows % 8, n_rows):
        for column in range(n_columns):
            out[column, row] = matrix[row, column]
