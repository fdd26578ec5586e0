"""The batched network's contract, and its implementation on the compiled kernels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, StateDict
from workers.feedback.networks.kernels import backward_trials, forward_trials
from workers.networks.compiled.network import CompiledNetwork
from workers.networks.interface import initialize_weights
from workers.seeds import derive_seed


class BatchedNetwork(ABC):
    """Each trial's weights are one flat row of `parameters`. Gradients and traces have that layout too."""

    def __init__(self, sizes: Sequence[int], *, trials: int, seed: int) -> None:
        trial_weights = [initialize_weights(sizes, derive_seed(seed, trial)) for trial in range(trials)]
        self.sizes = tuple(sizes)
        self.shapes = {name: array.shape for name, array in trial_weights[0].items()}
        self.parameters: Floats = np.stack([_flatten_weights(weights) for weights in trial_weights])

    @abstractmethod
    def forward(self, inputs: Floats) -> Floats:
        """Map [trials, ..., inputs] to [trials, ..., outputs]."""

    @abstractmethod
    def backward(self, output_gradients: Floats) -> Floats:
        """Return each trial's gradient, given the gradient with respect to the latest `forward` outputs."""

    def get_weights(self, trial: int) -> StateDict:
        offsets = np.cumsum([np.prod(shape) for shape in self.shapes.values()])
        arrays = np.split(self.parameters[trial].copy(), offsets[:-1])
        return {
            name: array.reshape(shape)
            for (name, shape), array in zip(self.shapes.items(), arrays, strict=True)
        }


class CompiledBatchedNetwork(BatchedNetwork):
    """The kernels load each trial's parameters in turn into the buffers of one `CompiledNetwork`."""

    def __init__(self, sizes: Sequence[int], *, trials: int, seed: int) -> None:
        super().__init__(sizes, trials=trials, seed=seed)
        self._buffers = buffers = CompiledNetwork(self.get_weights(0))
        padded_indices = np.arange(len(buffers.parameters), dtype=np.uint32)
        self._indices = _flatten_weights(buffers.layout.unpack_weights(padded_indices))  # type: ignore[arg-type]

    def forward(self, inputs: Floats) -> Floats:
        self._inputs = self._to_columns(inputs, self.sizes[0])
        outputs = np.empty((len(inputs), self.sizes[-1], self._inputs.shape[-1]), np.float32)
        forward_trials(self._buffers.forward_arrays, self._indices, self.parameters, self._inputs, outputs)
        return outputs.swapaxes(1, 2).reshape(*inputs.shape[:-1], -1)

    def backward(self, output_gradients: Floats) -> Floats:
        columns, gradients = (
            self._to_columns(output_gradients, self.sizes[-1]),
            np.empty_like(self.parameters),
        )
        if columns.shape[-1] != self._inputs.shape[-1]:
            raise ValueError(
                f"output_gradients has {columns.shape[-1]} samples per trial, "
                f"but the latest forward pass had {self._inputs.shape[-1]}."
            )
        arrays = self._buffers.forward_arrays, self._buffers.backward_arrays
        backward_trials(*arrays, self._indices, self.parameters, self._inputs, columns, gradients)
        return gradients

    def _to_columns(self, samples: Floats, width: int) -> Floats:
        """Convert [trials, ..., width] to the kernels' [trials, width, samples]. They check no bounds."""
        trials = len(self.parameters)
        if (len(samples), samples.shape[-1]) != (trials, width):
            raise ValueError(f"The array has shape {samples.shape}, expected ({trials}, ..., {width}).")
        return np.ascontiguousarray(samples.reshape(trials, -1, width).swapaxes(1, 2), np.float32)


def _flatten_weights(weights: StateDict) -> NDArray[Any]:
    return np.concatenate([array.ravel() for array in weights.values()])
