"""Register tiles of the sparse passes, which hold hidden activations in panels."""

from functools import partial, reduce
from itertools import chain, product

from workers.networks.compiled.dense_tiles import Matrix, emit_product
from workers.networks.compiled.emitter import ZERO, Emitter, Value, tile_intrinsic
from workers.networks.compiled.layout import (
    LANES,
    MICROBATCH_SIZE,
    PANEL_SIZE,
    PANEL_VECTORS,
    SPARSE_TILE_ROWS,
)

_PANEL_WIDTHS = range(1, PANEL_VECTORS + 1)


@tile_intrinsic
def first_layer_tile(emit: Emitter, biases: Value, weights: Value, *operands: Value) -> None:
    """Compute `TILE_ROWS` samples of one panel of the first hidden layer."""
    input_stride, inputs, panel, fan_in, vector_count = operands
    emit_product(
        emit,
        Matrix(inputs, 1, MICROBATCH_SIZE),
        Matrix(weights, input_stride),
        Matrix(panel, PANEL_SIZE),
        depth=fan_in,
        vector_count=vector_count,
        initial=lambda _, unit: emit.load_vector(biases, unit),
        epilogue=lambda total, row, column: emit.clamp_min(total, ZERO),
    )


@tile_intrinsic
def unit_mask_tile(emit: Emitter, panel_row: Value, vector_count: Value, mask: Value) -> None:
    """Store the mask of the active units in one sample's row of a panel."""
    emit.specialize(
        vector_count,
        _PANEL_WIDTHS,
        lambda width: emit.store_scalar(emit.compute_nonzero_mask(emit.load_row(panel_row, width)), mask),
    )


@tile_intrinsic
def sample_mask_tile(emit: Emitter, row: Value, mask: Value) -> None:
    """Store the mask of the samples for which one unit is active."""
    emit.store_scalar(emit.compute_nonzero_mask(emit.load_row(row, MICROBATCH_SIZE // LANES)), mask)


@tile_intrinsic
def sparse_forward_tile(emit: Emitter, initial: Value, initial_stride: Value, *operands: Value) -> None:
    """Compute `max(minimum, initial + inputs @ block)` for `SPARSE_TILE_ROWS` samples of a panel.

    Only the inputs in `unit_masks` are read. A sample with fewer active inputs than the others in the tile
    repeats an inactive one, which adds zero.
    """
    inputs, unit_masks, block, panel, vector_count, minimum = operands
    builder, samples = emit.builder, range(SPARSE_TILE_ROWS)
    masks = [emit.load_scalar(unit_masks, sample) for sample in samples]
    inactive_units = [emit.find_lowest_bit(builder.not_(mask)) for mask in masks]
    iteration_count = reduce(emit.max_index, map(builder.ctpop, masks), emit.to_index(1))

    def emit_tile(width: int) -> None:
        def add_inputs(_: Value, accumulators: list[Value]) -> list[Value]:
            remaining, totals = accumulators[:SPARSE_TILE_ROWS], iter(accumulators[SPARSE_TILE_ROWS:])
            results = []
            for sample in samples:
                unit = emit.find_lowest_bit(remaining[sample], default=inactive_units[sample])
                factor = emit.broadcast(
                    emit.load_scalar(emit.offset_pointer(inputs, sample * PANEL_SIZE), unit)
                )
                weights = emit.load_row(emit.offset_pointer(block, unit, PANEL_SIZE), width)
                results += [emit.multiply_add(factor, weight, next(totals)) for weight in weights]
            return [*map(emit.clear_lowest_bit, remaining), *results]

        rows = (
            emit.load_row(emit.offset_pointer(initial, sample, initial_stride), width) for sample in samples
        )
        totals = emit.fold_range(iteration_count, [*masks, *chain(*rows)], add_inputs)[SPARSE_TILE_ROWS:]
        for (sample, vector), total in zip(product(samples, range(width)), totals, strict=True):
            activations = emit.clamp_min(total, emit.broadcast(minimum))
            emit.store_vector(activations, panel, sample * PANEL_SIZE + vector * LANES)

    emit.specialize(vector_count, _PANEL_WIDTHS, emit_tile)


@tile_intrinsic
def bias_gradient_tile(emit: Emitter, gradient: Value, deltas: Value, *operands: Value) -> None:
    """Add a panel of `deltas`, summed over its samples, to the gradient of the biases."""
    sample_count, vector_count = operands

    def emit_tile(width: int) -> None:
        def add_sample(sample: Value, totals: list[Value]) -> list[Value]:
            row = emit.load_row(emit.offset_pointer(deltas, sample, PANEL_SIZE), width)
            return list(map(emit.add_vectors, totals, row))

        emit.store_row(emit.fold_range(sample_count, emit.load_row(gradient, width), add_sample), gradient)

    emit.specialize(vector_count, _PANEL_WIDTHS, emit_tile)


@tile_intrinsic
def sparse_backward_tile(emit: Emitter, sample_mask: Value, deltas: Value, *operands: Value) -> None:
    """Backpropagate one unit's `deltas` to one panel of its inputs, for the samples in `sample_mask`.

    Add `delta * inputs` to `gradient`, `delta * weights` to `input_deltas` (or store it, if `overwrite`),
    and, if `update_bias`, `delta` to `bias_gradient`.
    """
    weights, gradient, bias_gradient, update_bias, inputs, input_deltas, overwrite, vector_count = operands

    def emit_tile(is_overwriting: int, width: int) -> None:
        weight_row = emit.load_row(weights, width)

        def add_sample(sample: Value, accumulators: list[Value]) -> list[Value]:
            bias_total, *totals = accumulators
            offset = emit.scale_index(sample, PANEL_SIZE)
            delta, destination = emit.load_scalar(deltas, offset), emit.offset_pointer(input_deltas, offset)
            factors = [emit.broadcast(delta)] * width
            input_row = emit.load_row(emit.offset_pointer(inputs, offset), width)
            previous = [ZERO] * width if is_overwriting else emit.load_row(destination, width)
            emit.store_row(list(map(emit.multiply_add, factors, weight_row, previous)), destination)
            return [emit.add_vectors(bias_total, delta), *map(emit.multiply_add, factors, input_row, totals)]

        initial = [emit.load_scalar(bias_gradient), *emit.load_row(gradient, width)]
        bias_total, *totals = emit.fold_set_bits(sample_mask, initial, add_sample)
        with emit.builder.if_then(update_bias):
            emit.store_scalar(bias_total, bias_gradient)
        emit.store_row(totals, gradient)

    emit.specialize(
        overwrite,
        range(2),
        lambda flag: emit.specialize(vector_count, _PANEL_WIDTHS, partial(emit_tile, flag)),
    )
