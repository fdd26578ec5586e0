"""A vector environment in Gymnasium's terms: one observation and action per slot, in their own spaces."""

import copy
import reprlib
from typing import Any, cast

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from workers.environments.actions import ActionSpec
from workers.environments.adapters.vector_env import SyncVectorEnv
from workers.environments.interface import Environment, VectorEnv


class InvalidActionError(ValueError):
    pass


class FlatView:
    """The view of an environment, such as Pong, whose own observations are those that evo's learners get."""

    def __init__(self, environment: Environment, env: VectorEnv) -> None:
        description = environment.describe()
        self._environment, self.env, self._action_spec = environment, env, description.action_spec
        self._shape = description.picture or (description.observation_size,)
        self.observation_space: Space[Any] = spaces.Box(-np.inf, np.inf, self._shape)
        self.action_space = _build_action_space(description.action_spec)

    def get_observation(self, slot: int) -> Any:
        return self.env.observations[:, slot].reshape(self._shape).copy()

    def get_info(self, slot: int) -> dict[str, Any]:
        return {}

    def get_action_masks(self) -> NDArray[np.bool_] | None:
        return self._action_spec.get_masks(self.env.observations)

    def reset(self, opponent: str, seed: int) -> None:
        self.env = self._environment.open([opponent], seed)

    def close(self) -> None:
        pass


class ExternalView:
    """The view of a Gymnasium or PettingZoo environment, before any flattening or normalization."""

    def __init__(self, env: SyncVectorEnv) -> None:
        self.env = env
        self.action_space = env.action_space

    @property
    def observation_space(self) -> Space[Any]:
        return self.env.observation_space

    def get_observation(self, slot: int) -> Any:
        # Copy it, since an environment may write its next observation into the same array.
        return copy.deepcopy(self.env.get_step_results()[slot][0])

    def get_info(self, slot: int) -> dict[str, Any]:
        return dict(self.env.get_step_results()[slot][-1])

    def get_action_masks(self) -> NDArray[np.bool_] | None:
        return self.env.get_action_masks()

    def reset(self, opponent: str, seed: int) -> None:
        self.env.reset(seed)

    def close(self) -> None:
        self.env.close()


View = FlatView | ExternalView


def build_view(environment: Environment, env: VectorEnv) -> View:
    if hasattr(env, "get_step_results"):
        return ExternalView(cast("SyncVectorEnv", env))
    return FlatView(environment, env)


def read_action_masks(view: View, spec: ActionSpec) -> NDArray[np.bool_]:
    """Return whether each choice of each dimension is allowed, [choices, num_envs]. By default all are."""
    masks = view.get_action_masks()
    return np.ones((sum(spec.sizes), view.env.observations.shape[-1]), np.bool_) if masks is None else masks


def encode_action(space: Any, action: object) -> NDArray[Any]:
    """Return an action of `space` as one column of `Actions`. A continuous one is clipped to its bounds."""
    try:
        values = np.asarray(action, np.float64).reshape(space.shape)
    except (TypeError, ValueError, RuntimeError):
        values = np.array(np.nan)
    if np.isfinite(values).all():
        if isinstance(space, spaces.Box):
            return np.ravel(values.clip(space.low, space.high))
        choices = values - getattr(space, "start", 0)
        sizes = 2 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", None)
        if ((choices >= 0) & (choices < (space.n if sizes is None else sizes)) & (choices % 1 == 0)).all():
            return np.ravel(choices) if space.shape else np.asarray(choices)
    raise InvalidActionError(f"{reprlib.repr(action)} is not an action of {space}")


def _build_action_space(spec: ActionSpec) -> Space[Any]:
    match spec.kind:
        case "discrete":
            return spaces.Discrete(spec.discrete_count)
        case "multi_discrete":
            return spaces.MultiDiscrete(list(spec.sizes))
        case "multi_binary":
            return spaces.MultiBinary(spec.dimension_count)
        case "box":
            return spaces.Box(np.array(spec.low, np.float32), np.array(spec.high, np.float32))
