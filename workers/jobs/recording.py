"""Records one rendered episode of a policy for the report, which executes nothing itself."""

import os
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np
from pydantic import ConfigDict

from workers.arrays import Floats, Ints, StateDict
from workers.environments.actions import Actions
from workers.environments.interface import CONTINUES, Description, Environment, VectorEnv
from workers.environments.wrappers.time_aware import wrap_for_reward
from workers.jobs.evaluation import EvaluationConfig, PolicyFactory
from workers.jobs.rendering_process import RenderError, RenderingProcess
from workers.learners.rollout import RolloutCollector
from workers.plugins import format_error
from workers.pong.names import FEATURES as PONG_FEATURES
from workers.seeds import derive_seed

RECORDING_ARTIFACT = "recording"

MAX_STEPS = 1_000
MAX_FRAME_COUNT = 200
MAX_FRAME_BYTES = 1_000_000
"""The maximum size of all frames of one recording."""
FRAMES_PER_SECOND = 12
TIMEOUT_SECONDS = 30
MAX_ERROR_LENGTH = 300
OFFSCREEN_BACKENDS = ("egl", "osmesa")
"""The values of MUJOCO_GL to try. MuJoCo's default, GLFW, needs a display."""
OPENGL_ERROR = re.compile(r"OpenGL|EGL|GLFW|OSMesa|\be?gl[A-Z]")
OPENGL_ADVICE = (
    "Without a display, OpenGL needs EGL or OSMesa on the workers (on Debian or Ubuntu: "
    "apt install libosmesa6)"
)


@dataclass
class Recording:
    opponent: str
    features: list[Floats] = field(default_factory=list)
    """Each step's features."""
    frames: dict[int, bytes] = field(default_factory=dict)
    """WebP files, by the index of the step after which each was rendered."""
    steps_per_second: float = FRAMES_PER_SECOND
    error: str = ""
    """Why there are no frames, or why they end before the episode does."""

    def limit_frames(self, max_bytes: int) -> None:
        """Drop every other frame until the rest fit `max_bytes` and MAX_FRAME_COUNT. Keep the last one."""
        while len(self.frames) > 1 and (
            len(self.frames) > MAX_FRAME_COUNT or sum(map(len, self.frames.values())) > max_bytes
        ):
            self.frames = dict(sorted(list(self.frames.items())[::-2]))

    def to_arrays(self) -> StateDict:
        contents = {
            "opponent": self.opponent.encode(),
            "error": self.error.encode(errors="backslashreplace"),
            **{f"frame/{step}": frame for step, frame in self.frames.items()},
        }
        return {name: np.frombuffer(content, np.uint8) for name, content in contents.items()} | {
            "features": np.array(self.features, np.float32),
            "steps_per_second": np.array([self.steps_per_second], np.float64),
        }

    @classmethod
    def from_arrays(cls, arrays: StateDict) -> Self:
        steps = sorted(int(name.removeprefix("frame/")) for name in arrays if name.startswith("frame/"))
        return cls(
            arrays["opponent"].tobytes().decode(),
            list(arrays["features"]),
            {step: arrays[f"frame/{step}"].tobytes() for step in steps},
            float(arrays["steps_per_second"][0]),
            arrays["error"].tobytes().decode(),
        )


def needs_recording(environment: Environment, reward: str) -> bool:
    """Return False for Pong, which the report draws from its features, and for the `zero` baseline."""
    return reward != "0" and set(environment.describe().features) != set(PONG_FEATURES)


def record_episode(
    environment: Environment, reward: str, evaluation: EvaluationConfig, build_policy: PolicyFactory
) -> StateDict:
    """Return a `Recording` as arrays. Any failure is stored as its `error`, and never raised.

    The episode starts like the first one of `evaluation`. It may continue differently, since the policy's
    random actions depend on `num_envs`, so the recording has its own features.
    """
    for backend in [os.environ["MUJOCO_GL"]] if "MUJOCO_GL" in os.environ else OFFSCREEN_BACKENDS:
        recording = Recording(evaluation.opponents[0])
        try:
            with closing(RenderingProcess(environment, backend, TIMEOUT_SECONDS)) as process:
                remote_environment = _RemoteEnvironment(inner=environment, process=process)
                wrapped_environment = wrap_for_reward(remote_environment, reward)
                _fill_recording(recording, process, wrapped_environment, evaluation, build_policy)
        except Exception as error:
            cause = str(error) if isinstance(error, RenderError) else format_error(error)
            recording.error = " ".join(cause.split())[:MAX_ERROR_LENGTH].rstrip(".")
        if recording.frames or not OPENGL_ERROR.search(recording.error):
            break
    else:
        recording.error += f". {OPENGL_ADVICE}"
    recording.limit_frames(MAX_FRAME_BYTES)
    return recording.to_arrays()


def _fill_recording(
    recording: Recording,
    process: RenderingProcess,
    environment: Environment,
    evaluation: EvaluationConfig,
    build_policy: PolicyFactory,
) -> None:
    env = environment.open([recording.opponent], derive_seed(evaluation.seed, "games"))
    policy = build_policy(env, derive_seed(evaluation.seed, "policy"))
    collector = RolloutCollector(env, environment.describe(), 1, record_observations=False)
    recording.steps_per_second = process.call_method("get_steps_per_second") or FRAMES_PER_SECOND
    stride = max(1, round(recording.steps_per_second / FRAMES_PER_SECOND))
    last_step = min(MAX_STEPS, evaluation.max_episode_steps) - 1
    for step in range(last_step + 1):
        rollout = collector.collect_rollout(policy)
        recording.features.append(rollout.features[0, :, 0].copy())
        is_last_step = step == last_step or rollout.step_types[0, 0] != CONTINUES
        if step % stride == 0 or is_last_step:
            recording.frames[step] = process.call_method("render_frame")
        if is_last_step:
            return
        if len(recording.frames) > MAX_FRAME_COUNT:
            recording.limit_frames(MAX_FRAME_BYTES)
            stride *= 2


class _RemoteEnvironment(Environment):
    """`inner`, with its one env in `process`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    inner: Environment
    process: RenderingProcess

    def describe(self) -> Description:
        return self.inner.describe()

    def open(self, opponents: Sequence[str], seed: int) -> VectorEnv:
        (opponent,) = opponents
        observations = self.process.call_method("open", opponent, seed)
        env_class = _RemoteSyncVectorEnv if self.process.call_method("has_step_results") else _RemoteVectorEnv
        # The recording is never checkpointed, so it needs neither `state` nor `restore`.
        return cast("VectorEnv", env_class(self.process, observations))


@dataclass
class _RemoteVectorEnv:
    process: RenderingProcess
    observations: Floats

    def step(self, actions: Actions, features: Floats, step_types: Ints) -> None:
        self.observations[...], features[...], step_types[...] = self.process.call_method("step", actions)


class _RemoteSyncVectorEnv(_RemoteVectorEnv):
    """Adds what a training function's policy reads from a `SyncVectorEnv`."""

    @property
    def action_space(self) -> Any:
        return self.process.call_method("get_action_space")

    def get_action_masks(self) -> Any:
        return self.process.call_method("get_action_masks")

    def get_step_results(self) -> Any:
        return self.process.call_method("get_step_results")
