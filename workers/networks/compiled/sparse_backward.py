"""DQN's fused update: the sparse backward pass of the Huber loss through a ReLU network, then Adam.

A unit's delta is nonzero only for the samples for which it is *active*: where a hidden unit's ReLU is
positive, or where an output is the sample's action. That is half of the samples initially and often few
later, so only those are visited. The first layer has too few inputs to benefit, and uses a dense product.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints
from workers.compilation import inline_kernel, kernel
from workers.networks.compiled.adam import AdamState, apply_adam
from workers.networks.compiled.dense import Packed, fill_zeros, get_row_pointer
from workers.networks.compiled.dense_tiles import weight_gradient_tile
from workers.networks.compiled.emitter import Value, get_pointer
from workers.networks.compiled.layout import LANES, MICROBATCH_SIZE, PANEL_SIZE, TILE_ROWS, TILE_VECTORS
from workers.networks.compiled.sparse_forward import (
    SparseArrays,
    count_panel_vectors,
    forward_sparse_microbatch,
    get_panel_pointer,
    pack_blocks,
)
from workers.networks.compiled.sparse_tiles import bias_gradient_tile, sample_mask_tile, sparse_backward_tile


class SparseBackwardArrays(NamedTuple):
    gradient: Floats
    deltas: Floats
    """In panels."""
    sample_masks: NDArray[np.uint64]
    """For each unit, the mask of the samples for which it is active."""


_ZERO, _ONE = np.float32(0), np.float32(1)
_FULL_MASK = np.uint64(2**MICROBATCH_SIZE - 1)


@kernel
def fit_huber(
    packed: Packed,
    packed_backward: Packed,
    packed_adam: Packed,
    samples: tuple[Floats, Ints, Floats],
    batch_size: int,
    learning_rate: float,
) -> None:
    """Take one gradient step per batch of `samples`, which are inputs, actions and targets."""
    arrays, backward = SparseArrays(*packed), SparseBackwardArrays(*packed_backward)
    inputs, actions, targets = samples
    for batch_start in range(0, len(targets), batch_size):
        fill_zeros(backward.gradient)
        for start in range(batch_start, batch_start + batch_size, MICROBATCH_SIZE):
            sample_count = min(MICROBATCH_SIZE, batch_start + batch_size - start)
            forward_sparse_microbatch(arrays, inputs, start, sample_count)
            labels = (get_pointer(actions, start), get_pointer(targets, start))
            _compute_output_deltas(arrays, backward, labels, sample_count, batch_size)
            for index in range(len(arrays.layers) - 1, 0, -1):
                _backpropagate_layer(arrays, backward, index, sample_count)
            _add_first_layer_gradient(arrays, backward, sample_count)
        apply_adam(AdamState(*packed_adam), learning_rate, 1.0)
        pack_blocks(packed)


@kernel
def are_indices_in_range(indices: Ints, size: int) -> bool:
    are_valid = True
    for position in range(len(indices)):
        are_valid &= (indices[position] >= 0) & (indices[position] < size)
    return are_valid


@inline_kernel
def _compute_output_deltas(
    arrays: SparseArrays,
    backward: SparseBackwardArrays,
    labels: tuple[Value, Value],
    sample_count: int,
    batch_size: int,
) -> None:
    (actions, targets), (_, deltas, sample_masks) = labels, backward
    layer, sample_weight = arrays.layers[-1], np.float32(1 / batch_size)
    for row in range(layer.output_row, layer.output_row + layer.fan_out):
        sample_masks[row] = 0
    if len(arrays.layers) == 1:
        # The first layer's dense product reads the deltas of every output.
        for row in range(layer.output_row, layer.output_row + layer.fan_out, PANEL_SIZE):
            _clear_panel(get_panel_pointer(deltas, row, 0), sample_count)
    for sample in range(sample_count):
        row = layer.output_row + actions[sample]
        error = get_row_pointer(arrays.activations, row, sample)[0] - targets[sample]
        clipped_error = _ONE if error > _ONE else -_ONE if error < -_ONE else error
        get_panel_pointer(deltas, row, sample)[0] = clipped_error * sample_weight
        sample_masks[np.uint64(row)] |= np.uint64(1) << np.uint64(sample)


@inline_kernel
def _backpropagate_layer(
    arrays: SparseArrays, backward: SparseBackwardArrays, index: int, sample_count: int
) -> None:
    """Add to the gradient of layer `index`, and compute the deltas and sample masks of its inputs."""
    layer, (gradient, deltas, sample_masks) = arrays.layers[index], backward
    valid_mask = _FULL_MASK >> np.uint64(MICROBATCH_SIZE - sample_count)
    # A sample has exactly one active output, so the output layer need not accumulate its input deltas.
    overwrite = np.int64(index == len(arrays.layers) - 1)
    for source in range(0, layer.fan_in, PANEL_SIZE):
        row, width = layer.input_row + source, count_panel_vectors(layer.fan_in - source)
        inputs, input_deltas = get_panel_pointer(arrays.panels, row, 0), get_panel_pointer(deltas, row, 0)
        if not overwrite:
            _clear_panel(input_deltas, sample_count)
        for unit in range(layer.fan_out):
            mask = sample_masks[np.uint64(layer.output_row + unit)] & valid_mask
            if mask:
                offset = layer.weight_offset + unit * layer.output_stride + source
                weights = (get_pointer(arrays.parameters, offset), get_pointer(gradient, offset))
                # Every panel sums the same deltas, so only the first updates the bias.
                bias = (get_pointer(gradient, layer.bias_offset + unit), source == 0)
                unit_deltas = get_panel_pointer(deltas, layer.output_row + unit, 0)
                sparse_backward_tile(
                    (mask, unit_deltas, *weights, *bias, inputs, input_deltas, overwrite, width)
                )
        if index == 1:
            # The first layer's dense product reads the deltas of inactive units too.
            for position in range(sample_count * PANEL_SIZE):
                input_deltas[position] = input_deltas[position] if inputs[position] > 0 else _ZERO
    if index > 1:
        for row in range(layer.input_row, layer.input_row + layer.fan_in):
            sample_mask_tile((get_row_pointer(arrays.activations, row, 0), get_pointer(sample_masks, row)))


@inline_kernel
def _add_first_layer_gradient(
    arrays: SparseArrays, backward: SparseBackwardArrays, sample_count: int
) -> None:
    layer, (gradient, deltas, _) = arrays.layers[0], backward
    for unit in range(0, layer.fan_out, PANEL_SIZE):
        row, vector_count = layer.output_row + unit, count_panel_vectors(layer.fan_out - unit)
        bias_gradient = get_pointer(gradient, layer.bias_offset + unit)
        bias_gradient_tile((bias_gradient, get_panel_pointer(deltas, row, 0), sample_count, vector_count))
        for vector in range(0, vector_count, TILE_VECTORS):
            panel = get_panel_pointer(deltas, row + vector * LANES, 0)
            width = min(TILE_VECTORS, vector_count - vector)
            for source in range(0, layer.fan_in, TILE_ROWS):
                offset = layer.weight_offset + source * layer.input_stride + unit + vector * LANES
                weight_gradient = (get_pointer(gradient, offset), layer.input_stride)
                inputs = get_row_pointer(arrays.activations, source, 0)
                weight_gradient_tile((*weight_gradient, inputs, panel, sample_count, width))


@inline_kernel
def _clear_panel(panel: Value, sample_count: int) -> None:
    for position in range(sample_count * PANEL_SIZE):
        panel[position] = _ZERO
