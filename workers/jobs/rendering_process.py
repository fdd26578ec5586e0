"""An env that steps and renders in a child process, because a graphics library may abort or hang.

Forking avoids repeating the imports. The policy stays in the parent, as CUDA and JAX do not survive a fork.
"""

import faulthandler
import gc
import io
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.environments.actions import Actions
from workers.environments.interface import Environment
from workers.plugins import format_error

if TYPE_CHECKING:
    from workers.environments.adapters.vector_env import SyncVectorEnv

MAX_FRAME_SIZE = 360
"""The maximum width and height of an encoded frame, in pixels."""
WEBP_QUALITY = 60
CLOSE_TIMEOUT_SECONDS = 1


class RenderError(Exception):
    """The child process raised an exception, crashed or timed out."""


class RenderingProcess:
    """The parent's handle to the child, whose methods are those of `_RenderedEnv`."""

    def __init__(self, environment: Environment, mujoco_backend: str, timeout_seconds: float) -> None:
        """`mujoco_backend` is the child's MUJOCO_GL. `timeout_seconds` covers all calls together."""
        self._timeout_seconds, self._deadline = timeout_seconds, time.monotonic() + timeout_seconds
        context = multiprocessing.get_context("fork")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(
            target=_serve_requests, args=(environment, mujoco_backend, child_connection, self._connection)
        )
        # Python warns that forking with threads may deadlock the child, which the timeout covers.
        with child_connection, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._process.start()

    def call_method(self, method: str, *arguments: object) -> Any:
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(max(0, self._deadline - time.monotonic())):
                raise RenderError(f"rendering took more than {self._timeout_seconds:g} seconds")
            response = self._connection.recv()
        except (EOFError, ConnectionError):
            raise RenderError("the rendering process crashed") from None
        if isinstance(response, RenderError):
            raise response
        return response

    def close(self) -> None:
        self._connection.close()
        self._process.join(CLOSE_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.join()


class _RenderedEnv:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    def open(self, opponent: str, seed: int) -> Floats:
        """Return the first observations."""
        # Observations that are images must look as they did in training.
        if "mujoco" in sys.modules and not self._environment.describe().picture:
            _lower_mujoco_quality(sys.modules["mujoco"])
        self._env, self._render = self._environment.open_rendered(opponent, seed)
        shape = len(self._environment.describe().features), self._env.observations.shape[-1]
        self._features, self._feature_totals = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        return self._env.observations

    def get_steps_per_second(self) -> float | None:
        return self._environment.get_ui_hints().steps_per_second

    def step(self, actions: Actions) -> Sequence[NDArray[Any]]:
        """Return the observations, features and step types."""
        step_types = np.zeros(self._features.shape[-1], np.int32)
        self._env.step(actions, self._features, step_types)
        self._feature_totals += self._features
        return self._env.observations, self._features, step_types

    def has_step_results(self) -> bool:
        return hasattr(self._env, "get_step_results")

    def get_action_space(self) -> Any:
        return cast("SyncVectorEnv", self._env).action_space

    def get_action_masks(self) -> Any:
        return cast("SyncVectorEnv", self._env).get_action_masks()

    def get_step_results(self) -> Any:
        return cast("SyncVectorEnv", self._env).get_step_results()

    def render_frame(self) -> bytes:
        """Return the current frame as a WebP file."""
        from PIL import Image

        image = Image.fromarray(self._render(self._features[:, :1], self._feature_totals[:, :1]))
        image = image.convert("RGB")
        image.thumbnail((MAX_FRAME_SIZE, MAX_FRAME_SIZE), Image.Resampling.BILINEAR)
        file = io.BytesIO()
        image.save(file, "WEBP", quality=WEBP_QUALITY, method=1)
        return file.getvalue()


def _lower_mujoco_quality(mujoco: Any) -> None:
    """Disable shadows and multisampling in this process. They make software rendering 7 times slower."""
    create_context = mujoco.MjrContext

    def create_fast_context(model: Any, font_scale: int) -> Any:
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        return create_context(model, font_scale)

    mujoco.MjrContext = create_fast_context


def _serve_requests(
    environment: Environment, mujoco_backend: str, connection: Connection, parent_connection: Connection
) -> None:
    parent_connection.close()  # Otherwise the child would not get EOFError when the parent exits.
    gc.freeze()  # The finalizers of the parent's envs must not run here.
    faulthandler.disable()
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    os.environ["MUJOCO_GL"] = mujoco_backend
    env = _RenderedEnv(environment)
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(env, method)(*arguments))
        except (Exception, SystemExit) as error:
            connection.send(RenderError(format_error(error)))
