"""Register tiles of dense products: the innermost loops, with all accumulators held in registers."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from workers.networks.compiled.emitter import (
    ZERO,
    Emitter,
    Value,
    make_constant,
    reduction_intrinsic,
    tile_intrinsic,
)
from workers.networks.compiled.layout import (
    LANES,
    MICROBATCH_SIZE,
    PANEL_SIZE,
    REDUCTION_WIDTH,
    TILE_ROWS,
    TILE_VECTORS,
)

RELU, TANH = range(2)
"""Codes of the activation functions."""

# tanh(x) = x * P(x^2) / Q(x^2), from a minimax fit on [0, _TANH_LIMIT]. The coefficients are in ascending
# order. In float32 the absolute error is below 4e-7.
_TANH_LIMIT = 8
_TANH_NUMERATOR = (1, 0.134467945, 0.00357431197, 2.19391022e-05, 1.52924287e-08)
_TANH_DENOMINATOR = (1, 0.467801243, 0.0261747986, 0.000341571635, 8.54768132e-07)

_MICROBATCH_VECTORS = MICROBATCH_SIZE // LANES


class Matrix(NamedTuple):
    pointer: Value
    row_stride: int | Value
    column_stride: int | Value = 1


def emit_product(
    emit: Emitter,
    left: Matrix,
    right: Matrix,
    result: Matrix,
    *,
    depth: Value,
    vector_count: Value,
    initial: Callable[[int, int], Value],
    epilogue: Callable[[Value, int, int], Value] = lambda total, row, column: total,
) -> None:
    """Emit `result = epilogue(initial + left @ right)` for `TILE_ROWS` rows of `vector_count` vectors.

    `depth` is the inner dimension. `right` and `result` must have contiguous rows.
    """
    result_rows = [emit.offset_pointer(result.pointer, row, result.row_stride) for row in range(TILE_ROWS)]
    left_rows = [emit.offset_pointer(left.pointer, row, left.row_stride) for row in range(TILE_ROWS)]

    def emit_tile(width: int) -> None:
        positions = list(product(range(TILE_ROWS), range(0, width * LANES, LANES)))

        def add_outer_product(index: Value, totals: list[Value]) -> list[Value]:
            right_row = emit.load_row(emit.offset_pointer(right.pointer, index, right.row_stride), width)
            offset = emit.scale_index(index, left.column_stride)
            left_column = (emit.broadcast(emit.load_scalar(row, offset)) for row in left_rows)
            pairs = ((factor, vector) for factor in left_column for vector in right_row)
            return [emit.multiply_add(*pair, total) for pair, total in zip(pairs, totals, strict=True)]

        totals = emit.fold_range(depth, [initial(*position) for position in positions], add_outer_product)
        for (row, column), total in zip(positions, totals, strict=True):
            emit.store_vector(epilogue(total, row, column), result_rows[row], column)

    emit.specialize(vector_count, range(1, TILE_VECTORS + 1), emit_tile)


@tile_intrinsic
def forward_tile(emit: Emitter, biases: Value, weights: Value, *operands: Value) -> None:
    """Compute the pre-activations of `TILE_ROWS` units for `vector_count` vectors of samples."""
    output_stride, input_stride, inputs, outputs, fan_in, vector_count = operands
    emit_product(
        emit,
        Matrix(weights, output_stride, input_stride),
        Matrix(inputs, MICROBATCH_SIZE),
        Matrix(outputs, MICROBATCH_SIZE),
        depth=fan_in,
        vector_count=vector_count,
        initial=lambda unit, _: emit.broadcast(emit.load_scalar(biases, unit)),
    )


@tile_intrinsic
def activation_tile(emit: Emitter, rows: Value, row_count: Value, activation: Value) -> None:
    """Apply `activation` in place to one vector of samples in each of `row_count` rows."""

    def activate_row(code: int, row: Value, _: list[Value]) -> list[Value]:
        pointer = emit.offset_pointer(rows, row, MICROBATCH_SIZE)
        vector = emit.load_vector(pointer)
        emit.store_vector(_emit_tanh(emit, vector) if code == TANH else emit.clamp_min(vector, ZERO), pointer)
        return []

    def emit_loop(code: int) -> None:
        emit.fold_range(row_count, [], partial(activate_row, code))

    emit.specialize(activation, range(RELU, TANH + 1), emit_loop)


@tile_intrinsic
def backward_tile(emit: Emitter, weights: Value, output_stride: Value, *operands: Value) -> None:
    """Compute the deltas of `TILE_ROWS` of a layer's inputs from the deltas of its outputs."""
    output_deltas, inputs, input_deltas, fan_out, vector_count, activation = operands
    builder, is_tanh = emit.builder, emit.builder.icmp_signed("==", activation, emit.to_index(TANH))

    def apply_derivative(total: Value, row: int, column: int) -> Value:
        value = emit.load_vector(inputs, row * MICROBATCH_SIZE + column)
        through_tanh = builder.fmul(total, emit.multiply_add(builder.fneg(value), value, make_constant(1)))
        through_relu = builder.select(builder.fcmp_ordered(">", value, ZERO), total, ZERO)
        return builder.select(is_tanh, through_tanh, through_relu)

    emit_product(
        emit,
        Matrix(weights, 1, output_stride),
        Matrix(output_deltas, MICROBATCH_SIZE),
        Matrix(input_deltas, MICROBATCH_SIZE),
        depth=fan_out,
        vector_count=vector_count,
        initial=lambda row, column: ZERO,
        epilogue=apply_derivative,
    )


@tile_intrinsic
def weight_gradient_tile(emit: Emitter, gradient: Value, stride: Value, *operands: Value) -> None:
    """Add `rows @ panel` to `TILE_ROWS` rows of `gradient`. One operand holds inputs, the other deltas."""
    rows, panel, sample_count, vector_count = operands
    emit_product(
        emit,
        Matrix(rows, MICROBATCH_SIZE),
        Matrix(panel, PANEL_SIZE),
        Matrix(gradient, stride),
        depth=sample_count,
        vector_count=vector_count,
        initial=lambda row, column: emit.load_vector(emit.offset_pointer(gradient, row, stride), column),
    )


@reduction_intrinsic
def row_sum_tile(emit: Emitter, row: Value) -> Value:
    """Return the sum of a whole row of a microbatch."""
    return emit.sum_lanes(emit.load_row(row, _MICROBATCH_VECTORS))


@reduction_intrinsic
def square_sum_tile(emit: Emitter, values: Value, chunk_count: Value) -> Value:
    """Return the sum of squares of `chunk_count * REDUCTION_WIDTH` values."""
    width = REDUCTION_WIDTH // LANES

    def add_chunk(chunk: Value, sums: list[Value]) -> list[Value]:
        vectors = emit.load_row(emit.offset_pointer(values, chunk, REDUCTION_WIDTH), width)
        return list(map(emit.multiply_add, vectors, vectors, sums))

    return emit.sum_lanes(emit.fold_range(chunk_count, [ZERO] * width, add_chunk))


@tile_intrinsic
def copy_tile(emit: Emitter, source: Value, destination: Value, vector_count: Value) -> None:
    """Copy `vector_count` vectors: at most one row of a microbatch."""
    emit.specialize(
        vector_count,
        range(1, _MICROBATCH_VECTORS + 1),
        lambda width: emit.store_row(emit.load_row(source, width), destination),
    )


@tile_intrinsic
def transpose_tile(emit: Emitter, source: Value, source_stride: Value, *operands: Value) -> None:
    """Copy `LANES` rows of `LANES` floats into as many columns."""
    destination, destination_stride = operands
    rows = [emit.load_vector(source, emit.scale_index(row, source_stride)) for row in range(LANES)]
    for column, vector in enumerate(emit.transpose(rows)):
        emit.store_vector(vector, destination, emit.scale_index(column, destination_stride))


def _emit_tanh(emit: Emitter, vector: Value) -> Value:
    builder = emit.builder
    clamped = emit.clamp_max(emit.clamp_min(vector, make_constant(-_TANH_LIMIT)), make_constant(_TANH_LIMIT))
    square = builder.fmul(clamped, clamped)

    def evaluate_polynomial(coefficients: Sequence[float]) -> Value:
        constants = map(make_constant, reversed(coefficients))
        return reduce(lambda total, constant: emit.multiply_add(total, square, constant), constants)

    numerator = builder.fmul(clamped, evaluate_polynomial(_TANH_NUMERATOR))
    return builder.fdiv(numerator, evaluate_polynomial(_TANH_DENOMINATOR))
