"""Converts images to stacks of small grayscale frames, as in Mnih et al. (2015)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from workers.arrays import Floats, StateDict
from workers.environments.interface import STACK_DEPTH

Bytes = NDArray[np.uint8]

_MID_GRAY = np.float32(127.5)


def to_grayscale_frame(image: Bytes, size: int) -> Bytes:
    """Convert a grayscale [height, width] or RGB [height, width, 3] image to [size, size]."""
    return np.asarray(Image.fromarray(image).convert("L").resize((size, size), Image.Resampling.BILINEAR))


def normalize_pixels(pixels: Bytes, out: Floats) -> None:
    """Write `pixels` to `out`, rescaled from [0, 255] to [-1, 1]."""
    np.subtract(pixels, _MID_GRAY, out=out)
    out /= _MID_GRAY


def denormalize_pixels(normalized: Floats) -> Bytes:
    """Invert `normalize_pixels` exactly."""
    return np.rint(normalized * _MID_GRAY + _MID_GRAY).astype(np.uint8)


class FrameStack:
    """The latest frames of each env slot. A reset fills the stack with the episode's first frame."""

    def __init__(self, size: int, num_envs: int) -> None:
        self._size = size
        self._stacks = np.zeros((num_envs, size, size, STACK_DEPTH), np.uint8)
        # Fortran order keeps each slot contiguous, which is how frames are produced, stored and convolved.
        self.observations: Floats = np.zeros((size * size * STACK_DEPTH, num_envs), np.float32, order="F")

    def push(self, images: Sequence[Bytes], resets: Sequence[bool]) -> None:
        # Shifting the buffer by one byte moves each frame to the previous channel, and frees the last one.
        buffer = self._stacks.reshape(-1)
        buffer[:-1] = buffer[1:]
        for stack, image, is_reset in zip(self._stacks, images, resets, strict=True):
            stack[..., 0 if is_reset else -1 :] = to_grayscale_frame(image, self._size)[..., None]
        self._update_observations()

    def state(self) -> StateDict:
        return {"frames": self._stacks.copy()}

    def restore(self, state: StateDict) -> None:
        self._stacks[...] = state["frames"]
        self._update_observations()

    def _update_observations(self) -> None:
        normalize_pixels(self._stacks.reshape(len(self._stacks), -1), self.observations.T)
