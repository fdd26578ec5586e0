"""The memory layout of weights and activations, and the register tile shape for the target CPU.

Activations have two layouts. *Rows* are [units, samples]: vectors run along the samples, so a narrow layer
wastes no lanes. *Panels* are [samples, PANEL_SIZE units]: vectors run along the units, so a pass can skip
inactive ReLU units. Padding units have zero weights, hence zero activations and gradients, and stay zero.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from workers.arrays import Floats, StateDict
from workers.networks.alignment import CACHE_LINE_FLOATS, aligned_zeros


class TileShape(NamedTuple):
    lanes: int
    """Floats per vector register."""
    vectors: int
    """Vectors in each of a tile's `TILE_ROWS` rows: the most that leave registers for the operands."""


def select_tile_shape(triple: str, features: str) -> TileShape:
    """Return the tile shape for an LLVM target. It affects speed only: any shape is correct on any CPU."""
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return TileShape(lanes=16, vectors=4)
    if "+avx" in enabled or "+avx2" in enabled:
        return TileShape(lanes=8, vectors=3)
    if "+neon" in enabled or triple.startswith(("aarch64", "arm64")):
        return TileShape(lanes=4, vectors=4)
    return TileShape(lanes=4, vectors=2)


# This tuple follows NUMBA_CPU_FEATURES and keys Numba's cache, so cached code always has the same shape.
_triple, _, _features = cpu_target.target_context.codegen().magic_tuple()
LANES, TILE_VECTORS = select_tile_shape(_triple, _features)

TILE_ROWS = 4
"""Rows per tile of a dense matrix product."""
MICROBATCH_SIZE = 64
"""Samples that pass through all layers together. A subset of them is one 64-bit mask."""
PANEL_VECTORS = 4
PANEL_SIZE = PANEL_VECTORS * LANES
"""Units per panel: as many as fit in the registers with their weights and gradients."""
SPARSE_TILE_ROWS = TILE_ROWS if TILE_VECTORS >= PANEL_VECTORS else TILE_ROWS // 2
"""Samples whose accumulators for one panel fit in the registers together."""
REDUCTION_WIDTH = 64
"""Partial sums in a reduction. It is independent of LANES, so that every tile shape rounds alike."""


class Layer(NamedTuple):
    fan_in: int
    fan_out: int
    weight_offset: int
    """In the parameters, as is `bias_offset`."""
    bias_offset: int
    block_offset: int
    """In the blocked copy of the weights, for a layer between two hidden layers."""
    input_stride: int
    """From a weight to that of the next input."""
    output_stride: int
    input_row: int
    """The first row of the layer's inputs in the activations: a multiple of PANEL_SIZE."""
    output_row: int


_LAYER_DTYPE = np.dtype([(field, np.int64) for field in Layer._fields])
Layers = NDArray[Any]
"""A record array with the fields of `Layer`."""


class Layout:
    """The offsets of one network's parameters and activations."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = tuple(sizes)
        layers: list[Layer] = []
        weight_offset = input_row = block_offset = 0
        for fan_in, fan_out in pairwise(sizes):
            is_inner = 0 < len(layers) < len(sizes) - 2
            # Weights are contiguous along the axis on which their gradient is vectorised.
            input_stride, output_stride = (
                (1, _round_up(fan_in, LANES)) if layers else (_round_up(fan_out, LANES), 1)
            )
            bias_offset = weight_offset + max(
                _round_up(fan_in, TILE_ROWS) * input_stride,
                _round_up(fan_out, LANES if is_inner else TILE_ROWS) * output_stride,
            )
            output_row = input_row + _round_up(fan_in, PANEL_SIZE)
            offsets, strides = (weight_offset, bias_offset, block_offset), (input_stride, output_stride)
            layers.append(Layer(fan_in, fan_out, *offsets, *strides, input_row, output_row))
            weight_offset, input_row = bias_offset + _round_up(fan_out, CACHE_LINE_FLOATS), output_row
            block_offset += is_inner * _round_up(fan_in, PANEL_SIZE) * _round_up(fan_out, PANEL_SIZE)
        self.layers: Layers = np.array(layers, _LAYER_DTYPE)
        self.latent_rows = slice(layers[-1].input_row, layers[-1].input_row + sizes[-2])
        self.output_rows = slice(input_row, input_row + sizes[-1])
        self.row_count = input_row + _round_up(sizes[-1], PANEL_SIZE)
        self._parameter_count, self._block_float_count = (
            _round_up(weight_offset, REDUCTION_WIDTH),
            block_offset,
        )

    def allocate_parameters(self) -> Floats:
        return aligned_zeros(self._parameter_count)

    def allocate_blocks(self) -> Floats:
        return aligned_zeros(self._block_float_count)

    def allocate_rows(self) -> Floats:
        return aligned_zeros(self.row_count, MICROBATCH_SIZE)

    def allocate_panels(self) -> Floats:
        return aligned_zeros(self.row_count // PANEL_SIZE, MICROBATCH_SIZE, PANEL_SIZE)

    def pack_weights(self, weights: StateDict, parameters: Floats) -> None:
        for name, indices in self._compute_indices().items():
            if weights[name].shape != indices.shape:
                raise ValueError(f"{name} has shape {weights[name].shape}, expected {indices.shape}.")
            parameters[indices] = weights[name]

    def unpack_weights(self, parameters: Floats) -> StateDict:
        return {name: parameters[indices] for name, indices in self._compute_indices().items()}

    def _compute_indices(self) -> StateDict:
        """Return the index in the parameters of every weight and bias."""
        indices: StateDict = {}
        for index, layer in enumerate(map(Layer._make, self.layers.tolist())):
            unit, source = np.ogrid[: layer.fan_out, : layer.fan_in]
            offsets = unit * layer.output_stride + source * layer.input_stride
            indices[f"{index}.weight"] = layer.weight_offset + offsets
            indices[f"{index}.bias"] = layer.bias_offset + np.arange(layer.fan_out)
        return indices


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
