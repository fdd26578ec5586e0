"""Wrappers that give the learner's spaces: flat observations and actions, and choices that count from 0.

GymnasiumView(GymnasiumReward(make_game()))
PettingZooView(PettingZooReward(make_game()))
"""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from workers.environments.templates.reward import (
    MAX_BOUND,
    ActionView,
    GymnasiumReward,
    PettingZooReward,
    flatten_observation,
    list_leaves,
)

try:
    from pettingzoo.utils import BaseParallelWrapper
except ImportError:  # Only PettingZooView needs it.
    BaseParallelWrapper = object

# Whether bounded entries are rescaled to [-1, 1].
NORMALIZE_OBSERVATIONS = True
# Whether the action mask is appended to the observation.
OBSERVE_MASKS = False
# Set if the reward depends on timestep, which is then appended to the observation.
TIMESTEP_SCALE: float | None = None


class AgentView:
    """One agent's spaces as the learner sees them, and the conversion from the environment's."""

    def __init__(self, observation_space: Any, actions: ActionView) -> None:
        boxes: list[Any] = [
            gymnasium.spaces.flatten_space(leaf) for _, leaf in list_leaves(observation_space)
        ]
        bounds = np.concatenate([box.low for box in boxes]), np.concatenate([box.high for box in boxes])
        low, high = (np.clip(bound.astype(np.float64), -MAX_BOUND, MAX_BOUND) for bound in bounds)
        is_bounded = (low > -MAX_BOUND) & (low < high) & (high < MAX_BOUND)
        # Entries in [0, 1] are not rescaled.
        is_rescaled = NORMALIZE_OBSERVATIONS & is_bounded & ((low != 0) | (high != 1))
        self._center = np.where(is_rescaled, (low + high) / 2, 0).astype(np.float32)
        self._half_range = np.where(is_rescaled, (high - low) / 2, 1).astype(np.float32)
        self._space, self.actions = observation_space, actions
        size = len(low) + (len(actions.get_mask()) if OBSERVE_MASKS else 0) + bool(TIMESTEP_SCALE)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,))

    def convert_observation(self, observation: Any, info: Mapping[str, Any], timestep: int) -> Any:
        self.actions.update_mask(observation, info)
        entries = (flatten_observation(self._space, observation) - self._center) / self._half_range
        if OBSERVE_MASKS:
            entries = np.append(entries, self.actions.get_mask())
        if TIMESTEP_SCALE:
            return np.append(entries, np.float32(2 * timestep / (timestep + TIMESTEP_SCALE)))
        return entries


class GymnasiumView(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: GymnasiumReward) -> None:
        super().__init__(env)
        self._reward_wrapper, self._view = env, AgentView(env.observation_space, ActionView(env))
        self.observation_space, self.action_space = self._view.observation_space, self._view.actions.space

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self._reward_wrapper.reset(**options)
        return self._view.convert_observation(observation, info, 0), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        env, view = self._reward_wrapper, self._view
        observation, reward, terminated, truncated, info = env.step(view.actions.convert_action(action))
        observation = view.convert_observation(observation, info, env.extractor.timestep)
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Any:
        """Return the allowed choices, as sb3-contrib's MaskablePPO expects."""
        return self._view.actions.get_mask()


class PettingZooView(BaseParallelWrapper):  # type: ignore[misc]
    """Applies to the rewarded agents. The others keep the environment's observations and actions."""

    def __init__(self, env: PettingZooReward) -> None:
        super().__init__(env)
        self._views = {
            agent: AgentView(env.observation_space(agent), ActionView(env, agent))
            for agent in env.rewarded_agents
        }

    def observation_space(self, agent: Any) -> Any:
        if agent in self._views:
            return self._views[agent].observation_space
        return self.env.observation_space(agent)

    def action_space(self, agent: Any) -> Any:
        return self._views[agent].actions.space if agent in self._views else self.env.action_space(agent)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[Any, Any], dict[Any, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._convert_observations(observations, infos), infos

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict[Any, Any], ...]:
        env_actions = {
            agent: view.actions.convert_action(actions[agent]) for agent, view in self._views.items()
        }
        observations, *rest, infos = self.env.step({**actions, **env_actions})
        return self._convert_observations(observations, infos), *rest, infos

    def _convert_observations(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> dict[Any, Any]:
        return observations | {
            agent: view.convert_observation(
                observations[agent], infos.get(agent, {}), self.env.extractors[agent].timestep
            )
            for agent, view in self._views.items()
        }
