"""The convolutional encoder (Sow and Taylor, section 5.1), and a `VectorEnv` wrapper that applies it."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from workers.arrays import Floats, Ints, StateDict
from workers.devices import Device, prepare_torch_device
from workers.environments.interface import FRAME_SIZE, VectorEnv
from workers.networks.interface import CONVOLUTIONS

ImageShape = tuple[int, int, int]

FEATURE_MAP_SHAPE = (64, 7, 7)
"""The channels, height and width of the last convolution's output."""
DENSE_SIZE = 256
_PIXEL_SCALE = 127.5


class Encoder(nn.Module):
    """Encodes a frame's difference from the median frame, so that small objects such as a ball are kept."""

    background: Tensor
    spread: Tensor

    def __init__(self, channels: int, latent_size: int) -> None:
        super().__init__()
        # Channels-last, like the frames, so that the subtraction is vectorized.
        self.register_buffer("background", torch.zeros(FRAME_SIZE, FRAME_SIZE, channels).permute(2, 0, 1))
        self.register_buffer("spread", torch.ones(1))
        layers: list[nn.Module] = []
        for out_channels, kernel, stride in CONVOLUTIONS:
            layers += [nn.Conv2d(channels, out_channels, kernel, stride), nn.LeakyReLU()]
            channels = out_channels
        self.body = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(math.prod(FEATURE_MAP_SHAPE), DENSE_SIZE), nn.LeakyReLU()
        )
        self.code = nn.Linear(DENSE_SIZE, latent_size)

    @classmethod
    def load(cls, weights: StateDict, device: Device) -> Self:
        encoder = cls(len(weights["background"]), len(weights["code.bias"]))
        encoder.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return encoder.to(prepare_torch_device(device))

    def get_weights(self) -> StateDict:
        return {name: tensor.contiguous().numpy(force=True) for name, tensor in self.state_dict().items()}

    def extract_foreground(self, frames: Tensor) -> Tensor:
        return (frames.to(self.background.device) - self.background).div_(self.spread)

    def encode_foreground(self, foreground: Tensor) -> Tensor:
        latents: Tensor = self.code(self.body(foreground))
        return latents

    def forward(self, frames: Tensor) -> Tensor:
        return self.encode_foreground(self.extract_foreground(frames))


class EncodedVectorEnv:
    """A `VectorEnv` wrapper that replaces image observations with the encoder's latents."""

    def __init__(self, envs: VectorEnv, image_shape: ImageShape, encoder: Encoder) -> None:
        self._envs, self._image_shape, self._encoder = envs, image_shape, encoder
        self.observations: Floats = self._encode_observations().copy()

    def step(self, actions: Ints, features: Floats, step_types: Ints) -> None:
        self._envs.step(actions, features, step_types)
        self.observations[...] = self._encode_observations()

    def state(self) -> StateDict:
        return self._envs.state()

    def restore(self, state: StateDict) -> None:
        self._envs.restore(state)
        self.observations[...] = self._encode_observations()

    def _encode_observations(self) -> Floats:
        with torch.inference_mode():
            latents: Tensor = self._encoder(to_frames(self._envs.observations, self._image_shape))
        return latents.numpy(force=True).T


def to_frames(observations: Floats, image_shape: ImageShape) -> Tensor:
    """Convert flat images [observation_size, slots] to uint8 [slots, channels, FRAME_SIZE, FRAME_SIZE]."""
    frames = torch.from_numpy(observations).T.reshape(-1, *image_shape).permute(0, 3, 1, 2)
    if image_shape[:2] != (FRAME_SIZE, FRAME_SIZE):
        frames = nn.functional.interpolate(frames, (FRAME_SIZE, FRAME_SIZE), mode="area")
    return ((frames + 1) * _PIXEL_SCALE).round().to(torch.uint8)
