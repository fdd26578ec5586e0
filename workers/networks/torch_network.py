"""The torch back end: autograd and `torch.optim.AdamW`. It is the oracle for the compiled one."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from workers.arrays import Floats, Ints, StateDict, flatten_state
from workers.devices import Device, prepare_torch_device
from workers.networks.interface import ADAM_BETAS, ADAM_EPSILON, Activation, count_layers

_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}
# Maps the names of Adam's moments in a checkpoint to torch's names.
_MOMENT_NAMES = {"mean": "exp_avg", "square": "exp_avg_sq"}


class TorchNetwork:
    use_fused_adam = False
    """Whether Adam uses torch's fused kernel, which rounds differently."""

    def __init__(self, weights: StateDict, activation: Activation = "relu", device: Device = "cpu") -> None:
        self.device = prepare_torch_device(device)
        names = [(f"{index}.weight", f"{index}.bias") for index in range(count_layers(weights))]
        self.parameters = {
            name: torch.empty(
                weights[name].shape, dtype=torch.float32, device=self.device, requires_grad=True
            )
            for layer in names
            for name in layer
        }
        self.layers = [(self.parameters[weight], self.parameters[bias]) for weight, bias in names]
        self._activation = _ACTIVATIONS[activation]
        self.set_weights(weights)

    def compute_outputs(self, inputs: Tensor) -> Tensor:
        """Return [samples, outputs] for `inputs` [samples, inputs]."""
        return self.apply_dense_layers(inputs, 0)

    def apply_dense_layers(self, activations: Tensor, first_layer: int) -> Tensor:
        return nn.functional.linear(self._apply_hidden_layers(activations, first_layer), *self.layers[-1])

    def _apply_hidden_layers(self, activations: Tensor, first_layer: int) -> Tensor:
        for layer in self.layers[first_layer:-1]:
            activations = self._activation(nn.functional.linear(activations, *layer))
        return activations

    def to_tensor(self, array: Floats | Ints) -> Tensor:
        """Return a copy of `array` on the network's device."""
        return torch.tensor(array, device=self.device)

    def forward(self, inputs: Floats, outputs: Floats) -> None:
        self._inputs = inputs
        with torch.no_grad():
            outputs[:] = _to_array(self.compute_outputs(self.to_tensor(inputs.T))).T

    def compute_latents(self, inputs: Floats, latents: Floats) -> None:
        with torch.no_grad():
            latents[:] = _to_array(self._apply_hidden_layers(self.to_tensor(inputs.T), 0)).T

    def backward(self, output_gradients: Floats) -> None:
        for parameter in self.parameters.values():
            parameter.grad = None
        outputs = self.compute_outputs(self.to_tensor(self._inputs.T))
        torch.autograd.backward(outputs, self.to_tensor(output_gradients.T))

    def get_gradient_tensors(self) -> dict[str, Tensor]:
        return {name: tensor.grad for name, tensor in self.parameters.items() if tensor.grad is not None}

    def get_gradients(self) -> StateDict:
        return _copy_to_arrays(self.get_gradient_tensors())

    def compute_gradient_norm(self) -> float:
        norms = [torch.linalg.vector_norm(gradient) for gradient in self.get_gradient_tensors().values()]
        return float(_to_array(torch.linalg.vector_norm(torch.stack(norms))))

    def polyak_update(self, source: Self, tau: float) -> None:
        with torch.no_grad():
            for name, parameter in self.parameters.items():
                parameter.lerp_(source.parameters[name], tau)

    def is_finite(self) -> bool:
        flags = [parameter.isfinite().all() for parameter in self.parameters.values()]
        return bool(_to_array(torch.stack(flags)).all())

    def get_weights(self) -> StateDict:
        return _copy_to_arrays(self.parameters)

    def set_weights(self, weights: StateDict) -> None:
        with torch.no_grad():
            for name, parameter in self.parameters.items():
                parameter.copy_(self.to_tensor(weights[name]))

    def build_optimizer(self, weight_decay: float = 0) -> "TorchAdam":
        return TorchAdam(self, weight_decay)


class TorchAdam:
    def __init__(self, network: TorchNetwork, weight_decay: float) -> None:
        self._network = network
        self._parameters = network.parameters
        self._adam = torch.optim.AdamW(
            self._parameters.values(),
            betas=ADAM_BETAS,
            eps=ADAM_EPSILON,
            weight_decay=weight_decay,
            fused=network.use_fused_adam or None,
        )
        # torch creates its state at the first step, but a checkpoint can be saved before that.
        zeros = {name: np.zeros(tensor.shape, np.float32) for name, tensor in self._parameters.items()}
        self.set_state({"updates": np.array([0]), **flatten_state(mean=zeros, square=zeros)})

    def step(self, learning_rate: float, gradient_scale: float = 1) -> None:
        if gradient_scale != 1:
            for gradient in self._network.get_gradient_tensors().values():
                gradient.mul_(gradient_scale)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()

    def fit_huber(
        self, inputs: Floats, actions: Ints, targets: Floats, *, batch_size: int, learning_rate: float
    ) -> None:
        network = self._network
        for start in range(0, len(targets), batch_size):
            batch = slice(start, start + batch_size)
            outputs = network.compute_outputs(network.to_tensor(inputs[:, batch].T))
            values = outputs.gather(1, network.to_tensor(actions[batch, None]).long()).squeeze(1)
            self._adam.zero_grad()
            torch.autograd.backward(nn.functional.huber_loss(values, network.to_tensor(targets[batch])))
            self.step(learning_rate)

    def get_state(self) -> StateDict:
        states = {name: self._adam.state[parameter] for name, parameter in self._parameters.items()}
        moments = {
            stored_name: _copy_to_arrays({name: state[torch_name] for name, state in states.items()})
            for stored_name, torch_name in _MOMENT_NAMES.items()
        }
        return {"updates": np.array([int(_to_array(states["0.weight"]["step"]))]), **flatten_state(**moments)}

    def set_state(self, state: StateDict) -> None:
        network = self._network
        # torch keeps the step count on the CPU, unless the fused kernel reads it.
        step_device = network.device if network.use_fused_adam else "cpu"
        for name, parameter in self._parameters.items():
            moments = {
                torch_name: network.to_tensor(state[f"{stored_name}.{name}"])
                for stored_name, torch_name in _MOMENT_NAMES.items()
            }
            step = torch.tensor(float(state["updates"].item()), device=step_device)
            self._adam.state[parameter] = {"step": step, **moments}


def _to_array(tensor: Tensor) -> Floats:
    return tensor.numpy(force=True)


def _copy_to_arrays(tensors: Mapping[str, Tensor]) -> StateDict:
    return {name: _to_array(tensor).copy() for name, tensor in tensors.items()}
