"""Encodes an environment's frames for the session page."""

import base64
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evo.errors import InputError
from evo.feedback.session.agent import FrameRenderer
from workers.environments.interface import Environment, VectorEnv
from workers.plugins import format_error

MAX_PNG_PIXELS = 70_000
"""Larger frames are sent as JPEG, which encodes several times faster."""

# Atari pixels are wider than they are high.
ATARI_SCREEN_SIZE, ATARI_DISPLAY_SIZE = (160, 210), (320, 210)


def open_rendered_env(environment: Environment, opponent: str, seed: int) -> tuple[VectorEnv, FrameRenderer]:
    """Return one env, and a function that renders its current frame as a base64 image file."""
    try:
        env, render = environment.open_rendered(opponent, seed)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"This environment cannot be shown: {format_error(error).rstrip('.')}. "
            'It must support render_mode="rgb_array".'
        ) from error
    return env, lambda features, totals: _encode_frame(render(features, totals))


def _encode_frame(frame: NDArray[np.uint8]) -> str:
    image = Image.fromarray(frame).convert("RGB")
    if image.size == ATARI_SCREEN_SIZE:
        image = image.resize(ATARI_DISPLAY_SIZE, Image.Resampling.NEAREST)
    file = io.BytesIO()
    if image.width * image.height <= MAX_PNG_PIXELS:
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "JPEG", quality=92)
    return base64.b64encode(file.getbuffer()).decode()
