"""The dense forward and backward passes, one microbatch at a time, on activations in rows.

A *delta* is the gradient of the loss with respect to a unit's pre-activation. A learner's own kernel can call
`forward_microbatch`, write the output deltas, and call `backward_microbatch`.
"""

from typing import Any, NamedTuple

import numpy as np

from workers.arrays import Floats
from workers.compilation import inline_kernel, kernel
from workers.networks.compiled.dense_tiles import (
    activation_tile,
    backward_tile,
    copy_tile,
    forward_tile,
    row_sum_tile,
    transpose_tile,
    weight_gradient_tile,
)
from workers.networks.compiled.emitter import Value, get_pointer
from workers.networks.compiled.layout import (
    LANES,
    MICROBATCH_SIZE,
    PANEL_SIZE,
    TILE_ROWS,
    TILE_VECTORS,
    Layers,
)

Packed = tuple[Any, ...]
"""A named tuple's fields in a plain tuple, which Numba receives from Python much faster."""


class ForwardArrays(NamedTuple):
    layers: Layers
    activation: int
    """RELU or TANH."""
    parameters: Floats
    activations: Floats
    """[units, MICROBATCH_SIZE]"""
    outputs: Floats
    """A view of the output layer's rows in `activations`."""


class BackwardArrays(NamedTuple):
    gradient: Floats
    deltas: Floats
    """[units, MICROBATCH_SIZE]"""
    output_deltas: Floats
    """A view of the output layer's rows in `deltas`."""
    panel: Floats
    """Scratch space [MICROBATCH_SIZE, PANEL_SIZE] for transposed rows."""


@kernel
def forward_dense(packed: Packed, inputs: Floats, outputs: Floats) -> None:
    arrays = ForwardArrays(*packed)
    for start in range(0, inputs.shape[1], MICROBATCH_SIZE):
        sample_count = min(MICROBATCH_SIZE, inputs.shape[1] - start)
        forward_microbatch(arrays, inputs, start, sample_count)
        copy_columns(arrays.outputs, 0, outputs, start, sample_count)


@kernel
def backward_dense(packed: Packed, packed_backward: Packed, inputs: Floats, output_gradients: Floats) -> None:
    arrays, backward = ForwardArrays(*packed), BackwardArrays(*packed_backward)
    fill_zeros(backward.gradient)
    for start in range(0, inputs.shape[1], MICROBATCH_SIZE):
        sample_count = min(MICROBATCH_SIZE, inputs.shape[1] - start)
        forward_microbatch(arrays, inputs, start, sample_count)
        copy_columns(output_gradients, start, backward.output_deltas, 0, sample_count)
        backward_microbatch(arrays, backward, sample_count)


@kernel
def forward_microbatch(arrays: ForwardArrays, inputs: Floats, start: int, sample_count: int) -> None:
    """Compute every layer's activations for `inputs[:, start : start + sample_count]`."""
    layers, activations = arrays.layers, arrays.activations
    copy_columns(inputs, start, activations, 0, sample_count)
    for index in range(len(layers)):
        layer = layers[index]
        compute_preactivations(layer, arrays.parameters, activations, sample_count)
        if index < len(layers) - 1:
            for sample in range(0, sample_count, LANES):
                rows = get_row_pointer(activations, layer.output_row, sample)
                activation_tile((rows, layer.fan_out, arrays.activation))


@kernel
def backward_microbatch(arrays: ForwardArrays, backward: BackwardArrays, sample_count: int) -> None:
    """Backpropagate `output_deltas` through the latest microbatch, and add the result to `gradient`."""
    for index in range(len(arrays.layers) - 1, -1, -1):
        layer = arrays.layers[index]
        _add_bias_gradient(layer, backward, sample_count)
        _add_weight_gradient(layer, index == 0, arrays.activations, backward, sample_count)
        if index > 0:
            _compute_input_deltas(layer, arrays, backward.deltas, sample_count)


@inline_kernel
def compute_preactivations(layer: Value, parameters: Floats, activations: Floats, sample_count: int) -> None:
    vector_count, strides = ceil_divide(sample_count, LANES), (layer.output_stride, layer.input_stride)
    for vector in range(0, vector_count, TILE_VECTORS):
        inputs = get_row_pointer(activations, layer.input_row, vector * LANES)
        width = min(TILE_VECTORS, vector_count - vector)
        for unit in range(0, layer.fan_out, TILE_ROWS):
            biases = get_pointer(parameters, layer.bias_offset + unit)
            weights = get_pointer(parameters, layer.weight_offset + unit * layer.output_stride)
            outputs = get_row_pointer(activations, layer.output_row + unit, vector * LANES)
            forward_tile((biases, weights, *strides, inputs, outputs, layer.fan_in, width))


@inline_kernel
def _compute_input_deltas(layer: Value, arrays: ForwardArrays, deltas: Floats, sample_count: int) -> None:
    vector_count = ceil_divide(sample_count, LANES)
    for vector in range(0, vector_count, TILE_VECTORS):
        output_deltas = get_row_pointer(deltas, layer.output_row, vector * LANES)
        width = min(TILE_VECTORS, vector_count - vector)
        for source in range(0, layer.fan_in, TILE_ROWS):
            weights = (get_pointer(arrays.parameters, layer.weight_offset + source), layer.output_stride)
            inputs = get_row_pointer(arrays.activations, layer.input_row + source, vector * LANES)
            input_deltas = get_row_pointer(deltas, layer.input_row + source, vector * LANES)
            backward_tile(
                (*weights, output_deltas, inputs, input_deltas, layer.fan_out, width, arrays.activation)
            )


@inline_kernel
def _add_bias_gradient(layer: Value, backward: BackwardArrays, sample_count: int) -> None:
    for unit in range(layer.fan_out):
        row = get_row_pointer(backward.deltas, layer.output_row + unit, 0)
        # The columns beyond `sample_count` hold stale values.
        for sample in range(sample_count, MICROBATCH_SIZE):
            row[sample] = np.float32(0)
        get_pointer(backward.gradient, layer.bias_offset)[unit] += row_sum_tile((row,))


@inline_kernel
def _add_weight_gradient(
    layer: Value, is_first: bool, activations: Floats, backward: BackwardArrays, sample_count: int
) -> None:
    """Add `deltas @ inputs.T`. The operand along which the weights are contiguous is transposed."""
    inputs = (activations, layer.input_row, layer.fan_in)
    deltas = (backward.deltas, layer.output_row, layer.fan_out)
    left, left_start, row_count = inputs if is_first else deltas
    right, right_start, column_count = deltas if is_first else inputs
    stride = layer.input_stride if is_first else layer.output_stride
    panel = get_pointer(backward.panel, 0)
    for column in range(0, column_count, TILE_VECTORS * LANES):
        width = min(TILE_VECTORS, ceil_divide(column_count - column, LANES))
        for offset in range(0, width * LANES, LANES):
            for sample in range(0, sample_count, LANES):
                source = get_row_pointer(right, right_start + column + offset, sample)
                destination = get_pointer(backward.panel, sample * PANEL_SIZE + offset)
                transpose_tile((source, MICROBATCH_SIZE, destination, PANEL_SIZE))
        for row in range(0, row_count, TILE_ROWS):
            gradient = get_pointer(backward.gradient, layer.weight_offset + row * stride + column)
            rows = get_row_pointer(left, left_start + row, 0)
            weight_gradient_tile((gradient, stride, rows, panel, sample_count, width))


@inline_kernel
def copy_columns(source: Floats, start: int, destination: Floats, destination_start: int, count: int) -> None:
    """Copy `count` columns, at most MICROBATCH_SIZE, of every row of `source`.

    LLVM's auto-vectorised loop has more setup overhead than such a short row takes to copy.
    """
    vector_count = count // LANES
    for row in range(len(source)):
        source_row = get_pointer(source, row * source.shape[1] + start)
        destination_row = get_pointer(destination, row * destination.shape[1] + destination_start)
        copy_tile((source_row, destination_row, vector_count))
        for index in range(vector_count * LANES, count):
            destination_row[index] = source_row[index]


@inline_kernel
def fill_zeros(values: Floats) -> None:
    for index in range(len(values)):
        values[index] = 0


@inline_kernel
def get_row_pointer(rows: Floats, row: int, sample: int) -> Value:
    return get_pointer(rows, row * MICROBATCH_SIZE + sample)


@inline_kernel
def ceil_divide(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor
