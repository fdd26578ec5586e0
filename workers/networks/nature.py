"""The convolutional network of Mnih et al. (2015), on the torch back end."""

import math

import torch
from torch import Tensor, nn

from workers.environments.interface import STACK_DEPTH
from workers.networks.interface import CONVOLUTIONS
from workers.networks.torch_network import TorchNetwork


class NatureNetwork(TorchNetwork):
    """An input is a flattened frame stack. Any further entries (the timestep) skip the convolutions."""

    # With millions of weights, a single pass over them per update is much faster.
    use_fused_adam = True

    def compute_outputs(self, inputs: Tensor) -> Tensor:
        size = math.isqrt(inputs.shape[1] // STACK_DEPTH)
        pixel_count = size * size * STACK_DEPTH
        # Contiguous, so that rounding does not depend on the memory layout of `inputs`.
        stacks = inputs[:, :pixel_count].contiguous().view(-1, size, size, STACK_DEPTH)
        # Rescale from [-1, 1] to the usual [0, 1], where a black background contributes nothing.
        activations = ((stacks + 1) / 2).permute(0, 3, 1, 2)
        for (weight, bias), convolution in zip(self.layers, CONVOLUTIONS, strict=False):
            activations = nn.functional.conv2d(activations, weight, bias, convolution.stride).relu_()
        features = torch.cat([activations.flatten(1), inputs[:, pixel_count:]], 1)
        return self.apply_dense_layers(features, len(CONVOLUTIONS))
