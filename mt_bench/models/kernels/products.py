"""Products of small float32 matrices.

BLAS first copies both operands into its own layout, which at a batch of 32 takes over a third of its time. These
matrices fit in the cache as they are. Numba cannot keep a tile in vector registers, so that part is LLVM code.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel

_MAX_CELLS = 2**15  # of the right operand; past that, BLAS's copies pay for themselves
# Two units that take four cycles for a product need eight sums in flight. AVX2 has 16 registers of 8 numbers, and
# AVX-512 has 32 of 16. Numba's cache tells processors apart.
_HAS_AVX512 = "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features())
_SMALL_ROWS, _SMALL_COLUMNS = (8, 16) if _HAS_AVX512 else (4, 16)
_LARGE_ROWS, _LARGE_COLUMNS = (8, 32) if _HAS_AVX512 else (6, 16)


def _emit_tile(n_rows: int, n_columns: int, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit the loop that sums one tile of the product, with each of its rows in a vector."""
    left, right, out = (
        context.make_array(array_type)(context, builder, array)
        for array_type, array in zip(signature.args[:3], arguments[:3], strict=True)
    )
    top, first = arguments[3:]
    vector = ir.VectorType(ir.FloatType(), n_columns)
    lane = ir.IntType(32)
    zeros = ir.Constant(vector, None)
    all_from_lane_0 = ir.Constant(ir.VectorType(lane, n_columns), None)

    def pointer(array: Any, row: Any, column: Any, pointee: Any) -> Any:
        row_stride, column_stride = cgutils.unpack_tuple(builder, array.strides)
        offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
        return cgutils.pointer_add(builder, array.data, offset, pointee.as_pointer())

    rows = [builder.add(top, top.type(offset)) for offset in range(n_rows)]
    totals = [cgutils.alloca_once(builder, vector) for _ in rows]
    for total in totals:
        builder.store(zeros, total)
    with cgutils.for_range(builder, builder.extract_value(left.shape, 1)) as inner:
        right_row = builder.load(pointer(right, inner.index, first, vector), align=4)
        for row, total in zip(rows, totals, strict=True):
            factor = builder.load(pointer(left, row, inner.index, vector.element))
            in_lane_0 = builder.insert_element(zeros, factor, lane(0))
            in_all_lanes = builder.shuffle_vector(in_lane_0, in_lane_0, all_from_lane_0)
            product = builder.fmul(in_all_lanes, right_row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for row, total in zip(rows, totals, strict=True):
        builder.store(builder.load(total), pointer(out, row, first, vector), align=4)


def _tile_of(n_rows: int, n_columns: int) -> Any:
    @intrinsic
    def tile(_context: Any, left: Any, right: Any, out: Any, top: Any, first: Any) -> Any:
        """Fill the tile of `out` whose corner is (`top`, `first`)."""
        if all(array.dtype == numba.float32 for array in (left, right, out)) and right.layout == out.layout == "C":
            return numba.void(left, right, out, numba.intp, numba.intp), partial(_emit_tile, n_rows, n_columns)
        return None

    return tile


_large_tile = _tile_of(_LARGE_ROWS, _LARGE_COLUMNS)
_small_tile = _tile_of(_SMALL_ROWS, _SMALL_COLUMNS)


@kernel(nogil=True)
def multiply(left: Array, right: Array, out: Array) -> None:
    """Write `left @ right` to `out`. Only `left` may be a transposed view, and the shapes are not checked."""
    n_rows, n_columns = out.shape
    if n_rows < _SMALL_ROWS or n_columns < _SMALL_COLUMNS or right.size > _MAX_CELLS:
        np.dot(left, right, out)
        return
    # Large tiles cover what they can, and small ones the rest. The last of those overlaps the one before it.
    rows_covered = n_rows - n_rows % _LARGE_ROWS
    columns_covered = n_columns - n_columns % _LARGE_COLUMNS
    for first in range(0, columns_covered, _LARGE_COLUMNS):
        for top in range(0, rows_covered, _LARGE_ROWS):
            _large_tile(left, right, out, top, first)
    for first in range(0, n_columns, _SMALL_COLUMNS):
        first_uncovered_row = rows_covered if first < columns_covered else 0
        for top in range(first_uncovered_row, n_rows, _SMALL_ROWS):
            _small_tile(left, right, out, min(top, n_rows - _SMALL_ROWS), min(first, n_columns - _SMALL_COLUMNS))


@kernel(nogil=True)
def transpose(matrix: Array, out: Array) -> None:
    """Write the transpose to `out`, eight rows at a time, so that the stores lie side by side."""
    n_rows, n_columns = matrix.shape
    for top in range(0, n_rows - 7, 8):
        for column in range(n_columns):
            for row in range(8):
                out[column, np.uintp(top + row)] = matrix[np.uintp(top + row), column]
    for row in range(n_rows - n_rows % 8, n_rows):
        for column in range(n_columns):
            out[column, row] = matrix[row, column]
