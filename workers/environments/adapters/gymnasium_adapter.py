"""The `EnvAdapter` for Gymnasium environments."""

from collections.abc import Mapping
from typing import Any

from gymnasium import Env
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from workers.environments.adapters.action_masks import find_mask
from workers.environments.adapters.episode_limits import find_gymnasium_limit
from workers.environments.adapters.interface import StepResult
from workers.environments.adapters.legacy_gym import (
    reject_legacy_classes,
    reject_legacy_reset,
    reject_legacy_reset_result,
)
from workers.environments.adapters.space_info import SpaceInfo, build_space_info
from workers.environments.interface import NO_OPPONENT
from workers.settings import SettingError


class GymnasiumAdapter:
    def __init__(self, env: Env[Any, Any], slot: int) -> None:
        reject_legacy_classes(env)
        if not isinstance(env, Env):
            raise SettingError(f"must return a gymnasium.Env, not a {type(env).__name__}.", "make")
        self._wrapped_env = env
        # Each of these wrappers costs a call per step, for work that `SyncVectorEnv` vectorizes.
        for wrapper in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
            if isinstance(env, wrapper):
                env = env.env
        self.env, self._slot = env, slot
        # sb3-contrib's convention.
        self._get_mask = (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def get_space_info(self, kwargs: Mapping[str, Any]) -> SpaceInfo:
        reject_legacy_reset(self.env)
        limit = find_gymnasium_limit(self._wrapped_env, kwargs)
        return build_space_info(self.observation_space, self.action_space, limit, (NO_OPPONENT,))

    def reset(self, seed: int, results: list[StepResult]) -> None:
        result = self.env.reset(seed=seed)
        reject_legacy_reset_result(result)
        observation, info = result
        results[self._slot] = observation, 0, False, False, info or {}

    def step(self, actions: list[Any], results: list[StepResult]) -> None:
        results[self._slot] = self.env.step(actions[self._slot])

    def read_masks(self, results: list[StepResult], masks: list[Any]) -> None:
        observation, *_, info = results[self._slot]
        masks[self._slot] = self._get_mask() if callable(self._get_mask) else find_mask(observation, info)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()  # type: ignore[no-untyped-call]
