"""The contract between learners and network back ends. Samples are the last axis of every array.

One gradient step is `network.forward`, `network.backward` and `optimizer.step`.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import STACK_DEPTH, Stack

ADAM_BETAS = (0.9, 0.999)
# Well above torch's default, so that weights with near-zero gradients do not take full-size steps.
ADAM_EPSILON = 1e-5

Activation = Literal["relu", "tanh"]
"""The activation function of the hidden layers. The output layer is linear."""

Shape = tuple[int, ...]
"""The shape of a layer's weight: outputs, inputs, and for a convolution the kernel's height and width."""


class Convolution(NamedTuple):
    filters: int
    kernel: int
    stride: int


CONVOLUTIONS = (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1))
"""The first layers of the Nature network (Mnih et al. 2015)."""


class Optimizer(Protocol):
    """Adam with decoupled weight decay, bound to one network."""

    def step(self, learning_rate: float, gradient_scale: float = 1) -> None:
        """Update the weights with the network's gradients, multiplied by `gradient_scale`."""

    def fit_huber(
        self, inputs: Floats, actions: Ints, targets: Floats, *, batch_size: int, learning_rate: float
    ) -> None:
        """Take one gradient step per `batch_size` consecutive samples. This is DQN's fused update.

        The loss is the mean Huber loss between output `actions[i]` of sample i and `targets[i]`.
        The network's activation must be `relu`.
        """

    def get_state(self) -> StateDict:
        """Return the step count as `updates`, and the moments as `mean.<weight>` and `square.<weight>`."""

    def set_state(self, state: StateDict) -> None: ...


class Network(Protocol):
    def forward(self, inputs: Floats, outputs: Floats) -> None:
        """Fill `outputs` [outputs, samples] from `inputs` [inputs, samples]."""

    def compute_latents(self, inputs: Floats, latents: Floats) -> None:
        """Fill `latents` [units, samples] with the inputs of an MLP's output layer."""

    def backward(self, output_gradients: Floats) -> None:
        """Replace the gradients, given the loss's gradient with respect to the latest `forward` outputs.

        The activations are recomputed, so that inference stores none. The inputs must not have changed.
        """

    def get_gradients(self) -> StateDict:
        """Return a copy of the gradients, under the names of the weights."""

    def compute_gradient_norm(self) -> float:
        """Return the L2 norm of all gradients."""

    def polyak_update(self, source: Self, tau: float) -> None:
        """Set the weights to `(1 - tau) * weights + tau * source`. `tau=1` copies them exactly."""

    def is_finite(self) -> bool: ...

    def get_weights(self) -> StateDict:
        """Return a copy as `0.weight` [outputs, inputs], `0.bias`, `1.weight`, ..., for any back end."""

    def set_weights(self, weights: StateDict) -> None: ...

    def build_optimizer(self, weight_decay: float = 0) -> Optimizer: ...


def compute_layer_shapes(sizes: Sequence[int], stack: Stack | None = None) -> list[Shape]:
    """Return the weight shapes. `sizes` holds the input size, then the width of each dense layer.

    With a frame `stack`, the convolutions precede the dense layers.
    """
    input_size, *widths = sizes
    shapes: list[Shape] = []
    if stack:
        channels, size = STACK_DEPTH, stack.size
        for filters, kernel, stride in CONVOLUTIONS:
            shapes.append((filters, channels, kernel, kernel))
            channels, size = filters, (size - kernel) // stride + 1
        input_size += channels * size * size - stack.entries
    return [*shapes, *((fan_out, fan_in) for fan_in, fan_out in pairwise([input_size, *widths]))]


def initialize_weights(
    sizes: Sequence[int], seed: int, stack: Stack | None = None, *, output_gain: float = 0
) -> StateDict:
    """Sample weights from torch's default distribution, identically for every back end.

    The output layer is multiplied by `output_gain`. Nonzero initial Q-values would act as a survival bonus.
    """
    rng = np.random.default_rng(seed)
    weights: StateDict = {}
    shapes = compute_layer_shapes(sizes, stack)
    for index, shape in enumerate(shapes):
        bound = (output_gain if index == len(shapes) - 1 else 1) * math.prod(shape[1:]) ** -0.5
        weights[f"{index}.weight"] = rng.uniform(-bound, bound, shape).astype(np.float32)
        weights[f"{index}.bias"] = rng.uniform(-bound, bound, shape[0]).astype(np.float32)
    return weights


def initialize_orthogonal_weights(sizes: Sequence[int], seed: int, *, output_gain: float) -> StateDict:
    """Sample orthogonal weights (Saxe et al. 2014) with zero biases. Hidden layers have gain sqrt(2)."""
    rng = np.random.default_rng(seed)
    weights: StateDict = {}
    shapes = compute_layer_shapes(sizes)
    for index, shape in enumerate(shapes):
        gain = output_gain if index == len(shapes) - 1 else math.sqrt(2)
        basis, triangle = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
        # The sign correction makes the distribution uniform over orthogonal matrices.
        basis *= gain * np.sign(np.diag(triangle))
        weight = basis if basis.shape == shape else basis.T
        weights[f"{index}.weight"] = np.ascontiguousarray(weight, np.float32)
        weights[f"{index}.bias"] = np.zeros(shape[0], np.float32)
    return weights


def get_layer_sizes(weights: StateDict) -> tuple[int, ...]:
    """Return the input size, then the width of each layer."""
    shapes = [weights[f"{index}.weight"].shape for index in range(count_layers(weights))]
    return (shapes[0][1], *(fan_out for fan_out, _ in shapes))


def count_layers(weights: StateDict) -> int:
    """Return the number of layers in `weights`, which may hold other arrays too."""
    return sum(name.endswith(".weight") for name in weights)
