"""The compiled back end's buffers, and the shape checks that keep its kernels within bounds."""

import math
from typing import Self

import numpy as np

from workers.arrays import Floats, Ints, StateDict, flatten_state, get_substate
from workers.networks.alignment import aligned_zeros
from workers.networks.compiled import adam
from workers.networks.compiled.dense import (
    BackwardArrays,
    ForwardArrays,
    Packed,
    backward_dense,
    forward_dense,
)
from workers.networks.compiled.dense_tiles import RELU, TANH
from workers.networks.compiled.layout import MICROBATCH_SIZE, PANEL_SIZE, Layout
from workers.networks.compiled.sparse_backward import SparseBackwardArrays, are_indices_in_range, fit_huber
from workers.networks.compiled.sparse_forward import SparseArrays, forward_sparse, pack_blocks
from workers.networks.interface import ADAM_BETAS, ADAM_EPSILON, Activation, get_layer_sizes

_ACTIVATION_CODES = {"relu": RELU, "tanh": TANH}


class CompiledNetwork:
    """The `*_arrays` attributes are the packed arguments of the kernels."""

    def __init__(self, weights: StateDict, activation: Activation = "relu") -> None:
        self.layout = layout = Layout(get_layer_sizes(weights))
        self.is_sparse = activation == "relu"
        self.parameters, self.gradient = layout.allocate_parameters(), layout.allocate_parameters()
        activations, deltas = layout.allocate_rows(), layout.allocate_rows()
        forward_arrays = ForwardArrays(
            layers=layout.layers,
            activation=_ACTIVATION_CODES[activation],
            parameters=self.parameters,
            activations=activations,
            outputs=activations[layout.output_rows],
        )
        backward_arrays = BackwardArrays(
            gradient=self.gradient,
            deltas=deltas,
            output_deltas=deltas[layout.output_rows],
            panel=aligned_zeros(MICROBATCH_SIZE, PANEL_SIZE),
        )
        sparse_arrays = SparseArrays(
            layers=layout.layers,
            parameters=self.parameters,
            blocks=layout.allocate_blocks(),
            activations=layout.allocate_rows(),
            panels=layout.allocate_panels(),
            unit_masks=np.zeros(MICROBATCH_SIZE, np.uint64),
        )
        self.latents = activations[layout.latent_rows]
        """The output layer's inputs in the latest dense microbatch."""
        self._latent_arrays = tuple(forward_arrays._replace(outputs=self.latents))
        self.forward_arrays: Packed = tuple(forward_arrays)
        self.backward_arrays: Packed = tuple(backward_arrays)
        self.sparse_arrays: Packed = tuple(sparse_arrays)
        self.set_weights(weights)

    def forward(self, inputs: Floats, outputs: Floats) -> None:
        self._inputs = inputs = np.ascontiguousarray(inputs, np.float32)
        self._check_shapes(inputs, outputs)
        if self.is_sparse:
            forward_sparse(self.sparse_arrays, inputs, outputs)
        else:
            forward_dense(self.forward_arrays, inputs, outputs)

    def compute_latents(self, inputs: Floats, latents: Floats) -> None:
        inputs = np.ascontiguousarray(inputs, np.float32)
        self._check_shapes(inputs, latents, layer_index=-2)
        forward_dense(self._latent_arrays, inputs, latents)

    def backward(self, output_gradients: Floats) -> None:
        output_gradients = np.ascontiguousarray(output_gradients, np.float32)
        self._check_shapes(self._inputs, output_gradients)
        backward_dense(self.forward_arrays, self.backward_arrays, self._inputs, output_gradients)

    def get_gradients(self) -> StateDict:
        return self.layout.unpack_weights(self.gradient)

    def compute_gradient_norm(self) -> float:
        return math.sqrt(adam.compute_squared_norm(self.gradient))

    def polyak_update(self, source: Self, tau: float) -> None:
        if tau == 1:
            self.parameters[:] = source.parameters
        else:
            adam.polyak_update(self.parameters, source.parameters, tau)
        self.refresh_blocks()

    def is_finite(self) -> bool:
        return adam.are_all_finite(self.parameters)

    def get_weights(self) -> StateDict:
        return self.layout.unpack_weights(self.parameters)

    def set_weights(self, weights: StateDict) -> None:
        self.layout.pack_weights(weights, self.parameters)
        self.refresh_blocks()

    def build_optimizer(self, weight_decay: float = 0) -> "CompiledAdam":
        return CompiledAdam(self, weight_decay)

    def refresh_blocks(self) -> None:
        """Update the sparse forward pass's copy of the weights. Call this after modifying `parameters`."""
        if self.is_sparse:
            pack_blocks(self.sparse_arrays)

    def _check_shapes(self, inputs: Floats, outputs: Floats, layer_index: int = -1) -> None:
        sizes = self.layout.sizes
        if len(inputs) != sizes[0] or outputs.shape != (sizes[layer_index], inputs.shape[1]):
            raise ValueError(f"Layers of sizes {sizes} cannot map shape {inputs.shape} to {outputs.shape}.")


class CompiledAdam:
    def __init__(self, network: CompiledNetwork, weight_decay: float) -> None:
        self.network = network
        self.adam_state = build_adam_state(network.parameters, network.gradient, weight_decay)
        self._layout = layout = network.layout
        self._adam_arrays = tuple(self.adam_state)
        sample_masks = np.zeros(layout.row_count, np.uint64)
        self._backward_arrays = tuple(
            SparseBackwardArrays(network.gradient, layout.allocate_panels(), sample_masks)
        )

    def step(self, learning_rate: float, gradient_scale: float = 1) -> None:
        adam.apply_adam(self.adam_state, float(learning_rate), float(gradient_scale))
        self.network.refresh_blocks()

    def fit_huber(
        self, inputs: Floats, actions: Ints, targets: Floats, *, batch_size: int, learning_rate: float
    ) -> None:
        inputs, sizes, sample_count = (
            np.ascontiguousarray(inputs, np.float32),
            self._layout.sizes,
            len(targets),
        )
        if not self.network.is_sparse:
            raise ValueError('fit_huber requires a network with activation="relu".')
        if (
            inputs.shape != (sizes[0], sample_count)
            or len(actions) != sample_count
            or sample_count % batch_size
        ):
            raise ValueError(
                f"inputs of shape {inputs.shape}, {len(actions)} actions and {sample_count} targets do not "
                f"form whole batches of batch_size={batch_size} for {sizes[0]} inputs."
            )
        if not are_indices_in_range(actions, sizes[-1]):
            raise ValueError(f"actions must be output indices from 0 to {sizes[-1] - 1}.")
        arrays = (self.network.sparse_arrays, self._backward_arrays, self._adam_arrays)
        fit_huber(*arrays, (inputs, actions, targets), batch_size, float(learning_rate))

    def get_state(self) -> StateDict:
        state, unpack_weights = self.adam_state, self._layout.unpack_weights
        moments = flatten_state(mean=unpack_weights(state.exp_avg), square=unpack_weights(state.exp_avg_sq))
        return {"updates": state.step_count.copy(), **moments}

    def set_state(self, state: StateDict) -> None:
        self.adam_state.step_count[:] = state["updates"]
        self._layout.pack_weights(get_substate(state, "mean"), self.adam_state.exp_avg)
        self._layout.pack_weights(get_substate(state, "square"), self.adam_state.exp_avg_sq)


def build_adam_state(parameters: Floats, gradient: Floats, weight_decay: float = 0) -> adam.AdamState:
    return adam.AdamState(
        parameters=parameters,
        gradient=gradient,
        exp_avg=aligned_zeros(len(parameters)),
        exp_avg_sq=aligned_zeros(len(parameters)),
        step_count=np.zeros(1, np.int64),
        betas=ADAM_BETAS,
        epsilon=ADAM_EPSILON,
        weight_decay=float(weight_decay),
    )
