"""The sparse forward pass of a ReLU network, one microbatch at a time.

An *inner* layer connects two hidden layers. About half of its inputs are zero, and it skips those. It sums
the others in order, so the result equals that of a dense product.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.compilation import inline_kernel, kernel
from workers.networks.compiled.dense import (
    Packed,
    ceil_divide,
    compute_preactivations,
    copy_columns,
    get_row_pointer,
)
from workers.networks.compiled.dense_tiles import transpose_tile
from workers.networks.compiled.emitter import Value, get_pointer
from workers.networks.compiled.layout import (
    LANES,
    MICROBATCH_SIZE,
    PANEL_SIZE,
    SPARSE_TILE_ROWS,
    TILE_ROWS,
    TILE_VECTORS,
    Layers,
)
from workers.networks.compiled.sparse_tiles import first_layer_tile, sparse_forward_tile, unit_mask_tile


class SparseArrays(NamedTuple):
    layers: Layers
    parameters: Floats
    blocks: Floats
    """A copy of the inner layers' weights, in the layout of `pack_blocks`."""
    activations: Floats
    """[units, MICROBATCH_SIZE]"""
    panels: Floats
    """The hidden activations, as panels of [MICROBATCH_SIZE, PANEL_SIZE]."""
    unit_masks: NDArray[np.uint64]
    """For each sample, the mask of the active units in the current panel."""


@kernel
def forward_sparse(packed: Packed, inputs: Floats, outputs: Floats) -> None:
    arrays = SparseArrays(*packed)
    output_row = arrays.layers[-1].output_row
    results = arrays.activations[output_row : output_row + len(outputs)]
    for start in range(0, inputs.shape[1], MICROBATCH_SIZE):
        sample_count = min(MICROBATCH_SIZE, inputs.shape[1] - start)
        forward_sparse_microbatch(arrays, inputs, start, sample_count)
        copy_columns(results, 0, outputs, start, sample_count)


@kernel
def forward_sparse_microbatch(arrays: SparseArrays, inputs: Floats, start: int, sample_count: int) -> None:
    """Compute every layer's activations for `inputs[:, start : start + sample_count]`."""
    layers = arrays.layers
    copy_columns(inputs, start, arrays.activations, 0, sample_count)
    last_hidden = len(layers) - 2
    for index in range(last_hidden + 1):
        if index == 0:
            _forward_first_layer(arrays, sample_count)
        else:
            _forward_inner_layer(arrays, index, sample_count)
        # The output layer reads rows, and the backward pass derives its sample masks from them.
        if index > 0 or index == last_hidden:
            _transpose_panels_to_rows(arrays, index, sample_count)
    compute_preactivations(layers[-1], arrays.parameters, arrays.activations, sample_count)


@kernel
def pack_blocks(packed: Packed) -> None:
    """Copy the inner layers' weights into blocks of [inputs, PANEL_SIZE outputs]. Call after any update."""
    arrays = SparseArrays(*packed)
    layers, parameters, blocks = arrays.layers, arrays.parameters, arrays.blocks
    for index in range(1, len(layers) - 1):
        layer = layers[index]
        for unit in range(0, layer.fan_out, LANES):
            for source in range(0, layer.fan_in, LANES):
                weights = get_pointer(parameters, layer.weight_offset + unit * layer.output_stride + source)
                block = _get_block_pointer(blocks, layer, source, unit)
                transpose_tile((weights, layer.output_stride, block, PANEL_SIZE))


@inline_kernel
def _forward_first_layer(arrays: SparseArrays, sample_count: int) -> None:
    layer, parameters = arrays.layers[0], arrays.parameters
    for panel_start in range(0, layer.fan_out, PANEL_SIZE):
        vector_count = count_panel_vectors(layer.fan_out - panel_start)
        for vector in range(0, vector_count, TILE_VECTORS):
            unit, width = panel_start + vector * LANES, min(TILE_VECTORS, vector_count - vector)
            biases = get_pointer(parameters, layer.bias_offset + unit)
            weights = get_pointer(parameters, layer.weight_offset + unit)
            for sample in range(0, sample_count, TILE_ROWS):
                inputs = get_row_pointer(arrays.activations, 0, sample)
                outputs = get_panel_pointer(arrays.panels, layer.output_row + unit, sample)
                first_layer_tile((biases, weights, layer.input_stride, inputs, outputs, layer.fan_in, width))


@inline_kernel
def _forward_inner_layer(arrays: SparseArrays, index: int, sample_count: int) -> None:
    """Process one panel of inputs at a time, so that its block of weights stays in the L1 cache."""
    layer, panels, unit_masks = arrays.layers[index], arrays.panels, arrays.unit_masks
    for source in range(0, layer.fan_in, PANEL_SIZE):
        # Apply the ReLU only with the last panel, when the sums are complete.
        minimum = np.float32(0 if source + PANEL_SIZE >= layer.fan_in else -np.inf)
        input_row, input_width = layer.input_row + source, count_panel_vectors(layer.fan_in - source)
        for sample in range(ceil_divide(sample_count, SPARSE_TILE_ROWS) * SPARSE_TILE_ROWS):
            inputs = get_panel_pointer(panels, input_row, sample)
            unit_mask_tile((inputs, input_width, get_pointer(unit_masks, sample)))
        for unit in range(0, layer.fan_out, PANEL_SIZE):
            biases = get_pointer(arrays.parameters, layer.bias_offset + unit)
            block = _get_block_pointer(arrays.blocks, layer, source, unit)
            width = count_panel_vectors(layer.fan_out - unit)
            for sample in range(0, sample_count, SPARSE_TILE_ROWS):
                inputs, masks = get_panel_pointer(panels, input_row, sample), get_pointer(unit_masks, sample)
                outputs = get_panel_pointer(panels, layer.output_row + unit, sample)
                initial = (biases, 0) if source == 0 else (outputs, PANEL_SIZE)
                sparse_forward_tile((*initial, inputs, masks, block, outputs, width, minimum))


@inline_kernel
def _transpose_panels_to_rows(arrays: SparseArrays, index: int, sample_count: int) -> None:
    layer = arrays.layers[index]
    for row in range(layer.output_row, layer.output_row + layer.fan_out, LANES):
        for sample in range(0, sample_count, LANES):
            source = get_panel_pointer(arrays.panels, row, sample)
            destination = get_row_pointer(arrays.activations, row, sample)
            transpose_tile((source, PANEL_SIZE, destination, MICROBATCH_SIZE))


@inline_kernel
def _get_block_pointer(blocks: Floats, layer: Value, source: int, unit: int) -> Value:
    """Return the address of the weight from input `source` to output `unit`."""
    row = unit // PANEL_SIZE * ceil_divide(layer.fan_in, PANEL_SIZE) * PANEL_SIZE + source
    return get_pointer(blocks, layer.block_offset + row * PANEL_SIZE + unit % PANEL_SIZE)


@inline_kernel
def count_panel_vectors(unit_count: int) -> int:
    """Return the number of vectors in the first panel of `unit_count` units."""
    return ceil_divide(min(PANEL_SIZE, unit_count), LANES)


@inline_kernel
def get_panel_pointer(panels: Floats, row: int, sample: int) -> Value:
    """Return the address of unit `row` for `sample`. Units have stride 1, and samples PANEL_SIZE."""
    panel_offset = row // PANEL_SIZE * MICROBATCH_SIZE * PANEL_SIZE
    return get_pointer(panels, panel_offset + row % PANEL_SIZE + sample * PANEL_SIZE)
