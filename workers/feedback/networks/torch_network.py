"""The batched network in torch, for GPUs and for plug-in learners that differentiate their own objective."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from workers.arrays import Floats
from workers.devices import Device, prepare_torch_device
from workers.feedback.networks.network import BatchedNetwork


class TorchBatchedNetwork(BatchedNetwork):
    """The layers run on `device`. Parameters, arguments and results are in host memory."""

    def __init__(self, sizes: Sequence[int], *, trials: int, seed: int, device: Device) -> None:
        super().__init__(sizes, trials=trials, seed=seed)
        self._device = prepare_torch_device(device)
        self._parameter_tensor = torch.from_numpy(self.parameters).requires_grad_()

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return `forward(inputs)` as a differentiable tensor."""
        activations = inputs.to(self._device).reshape(len(inputs), -1, inputs.shape[-1])
        for layer_index, (weight, bias) in enumerate(self._split_layers()):
            if layer_index:
                activations = activations.relu()
            activations = torch.baddbmm(bias[:, None], activations, weight.mT)
        return activations.reshape(*inputs.shape[:-1], -1).cpu()

    def gradient(self, objective: Tensor) -> Tensor:
        """Return each trial's gradient. Trials share no parameters, so one backward pass gives all."""
        return torch.autograd.grad(objective.sum(), self._parameter_tensor)[0]

    def forward(self, inputs: Floats) -> Floats:
        self._outputs = self(torch.tensor(inputs, dtype=torch.float32))
        return self._outputs.numpy(force=True)

    def backward(self, output_gradients: Floats) -> Floats:
        return self.gradient(self._outputs * torch.tensor(output_gradients)).numpy()

    def _split_layers(self) -> list[tuple[Tensor, Tensor]]:
        shapes = self.shapes.values()
        lengths = [math.prod(shape) for shape in shapes]
        parts = torch.split_with_sizes(self._parameter_tensor.to(self._device), lengths, dim=1)
        tensors = [part.view(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]
        return list(zip(tensors[::2], tensors[1::2], strict=True))
