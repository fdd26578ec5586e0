"""Wrappers that give the learner's spaces: stacks of four grayscale frames, and actions that count from 0.

    GymnasiumView(GymnasiumReward(env))
    PettingZooView(PettingZooReward(env))

An observation is [FRAME_SIZE, FRAME_SIZE, STACK_DEPTH] flattened, oldest frame first, with values in [-1, 1].
"""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

try:
    from pettingzoo.utils import BaseParallelWrapper
except ImportError:  # Only PettingZooView needs it.
    BaseParallelWrapper = object

FRAME_SIZE = 84
STACK_DEPTH = 4
# Pong's screen is cropped to the rows between its walls, and mirrored for the left agent.
IS_PONG = True
COURT_ROWS = slice(34, 194)
# Set if the reward depends on TIMESTEP_FEATURE, which is then appended to the observation.
TIMESTEP_SCALE: float | None = None
TIMESTEP_FEATURE = "rally_step"


class ActionView:
    """Pong's actions as the learner sees them: stay, up and down."""

    def __init__(self, env: Any, agent: Any = None) -> None:
        self._actions = (0, 2, 3)
        self.space: Any = gymnasium.spaces.Discrete(len(self._actions))

    def update_mask(self, observation: Any, info: Mapping[str, Any]) -> None:
        """Pong has no action masks."""

    def convert_action(self, action: Any) -> Any:
        return self._actions[action]


class FrameStack:
    """One agent's latest frames. A reset fills the stack with the episode's first frame."""

    def __init__(self, env: Any, space: Any, *, mirror: bool = False) -> None:
        self._env, self._space, self._mirror = env, space, mirror
        self._frames: list[Any] = []

    def push(self, observation: Any, info: Mapping[str, Any]) -> Any:
        image = Image.fromarray(self._get_image(observation)).convert("L")
        frame = np.asarray(image.resize((FRAME_SIZE, FRAME_SIZE), Image.Resampling.BILINEAR), np.float32)
        self._frames = [*self._frames[1:], frame] if self._frames else [frame] * STACK_DEPTH
        entries = (np.dstack(self._frames).ravel() - np.float32(127.5)) / np.float32(127.5)
        if not TIMESTEP_SCALE:
            return entries
        timestep = info.get("features", {}).get(TIMESTEP_FEATURE, 0)
        return np.append(entries, np.float32(2 * timestep / (timestep + TIMESTEP_SCALE)))

    def _get_image(self, observation: Any) -> Any:
        if IS_PONG:
            court = self._env.unwrapped.ale.getScreenGrayscale().squeeze()[COURT_ROWS]
            return np.fliplr(court) if self._mirror else court
        image = np.asarray(observation, np.uint8) * (255 // max(int(self._space.high.max()), 1))
        return image[..., 0] if image.shape[2:] == (1,) else image


def _build_observation_space() -> Any:
    size = FRAME_SIZE * FRAME_SIZE * STACK_DEPTH + bool(TIMESTEP_SCALE)
    return gymnasium.spaces.Box(-1, 2, (size,))


class GymnasiumView(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._actions = ActionView(env)
        self.observation_space, self.action_space = _build_observation_space(), self._actions.space

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._actions.update_mask(observation, info)
        self._frame_stack = FrameStack(self.env, self.env.observation_space)
        return self._frame_stack.push(observation, info), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self._actions.convert_action(action))
        self._actions.update_mask(observation, info)
        return self._frame_stack.push(observation, info), reward, terminated, truncated, info


class PettingZooView(BaseParallelWrapper):  # type: ignore[misc]
    """Applies to the rewarded agents. The others keep the environment's observations and actions."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._actions = {agent: ActionView(env, agent) for agent in env.rewarded_agents}
        self._observation_space = _build_observation_space()

    def observation_space(self, agent: Any) -> Any:
        return self._observation_space if agent in self._actions else self.env.observation_space(agent)

    def action_space(self, agent: Any) -> Any:
        return self._actions[agent].space if agent in self._actions else self.env.action_space(agent)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[Any, Any], dict[Any, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._frame_stacks = {
            agent: FrameStack(self.env, self.env.observation_space(agent), mirror=agent == "second_0")
            for agent in self._actions
        }
        return self._convert_observations(observations, infos), infos

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict[Any, Any], ...]:
        env_actions = {agent: view.convert_action(actions[agent]) for agent, view in self._actions.items()}
        observations, *rest, infos = self.env.step({**actions, **env_actions})
        return self._convert_observations(observations, infos), *rest, infos

    def _convert_observations(self, observations: dict[Any, Any], infos: dict[Any, Any]) -> dict[Any, Any]:
        for agent, view in self._actions.items():
            view.update_mask(observations[agent], infos.get(agent, {}))
        return observations | {
            agent: frame_stack.push(observations[agent], infos.get(agent, {}))
            for agent, frame_stack in self._frame_stacks.items()
        }
