"""A reward, and wrappers that substitute it for an environment's own.

    GymnasiumReward(make_game())    if it is a Gymnasium environment
    PettingZooReward(make_game())   if it is a PettingZoo parallel environment

Observations and actions are unchanged. `info["features"]` holds the features that the reward reads.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import gymnasium
import numpy as np

try:
    from pettingzoo.utils import BaseParallelWrapper
except ImportError:  # Only PettingZooReward needs it.
    BaseParallelWrapper = object


def reward(features: Mapping[str, float]) -> float:
    return features["reward"]


def make_game() -> Any:
    return gymnasium.make("CartPole-v1")


def add_formula_features(f: dict[str, np.float32]) -> None:
    """Add the features that are formulas over other features to `f`."""


# Features by name: indices in the flat observation, paths in `info`, and functions of a `Step`.
OBSERVATION_INDICES: dict[str, int] = {}
INFO_PATHS: dict[str, str] = {}
FEATURE_FUNCTIONS: dict[str, Callable[["Step"], float]] = {}
# The observation features that are Discrete values: the size of each one-hot encoding, and its first value.
ONE_HOT: dict[str, tuple[int, int]] = {}
# Whether text is encoded by its sorted charset, which is the same in every process.
SORT_CHARSET = True
# The number of features action_0, action_1, ... and reward_0, reward_1, ...
ACTION_COMPONENT_COUNT = 0
REWARD_COMPONENT_COUNT = 0
# Whether view.py replaces an action that the environment's mask forbids.
APPLY_MASKS = False

MAX_EPISODE_STEPS = 500
# A larger bound means unbounded, which environments write as infinity or as the maximum of some dtype.
MAX_BOUND = 1e9

# PettingZoo only: the learner's agent, if not the first, and whether it trained in self-play.
AGENT: str | None = None
SELF_PLAY = False


class Step(NamedTuple):
    observation: Any
    action: Any
    next_observation: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


def list_leaves(space: Any, path: tuple[Any, ...] = ()) -> list[tuple[tuple[Any, ...], Any]]:
    """Return the key path and space of each encoded subspace. Custom string spaces are not encoded."""
    if isinstance(space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple):
        children = space.items() if isinstance(space, gymnasium.spaces.Dict) else enumerate(space)
        return [leaf for key, child in children for leaf in list_leaves(child, (*path, key))]
    is_string = space.dtype is not None and space.dtype.kind == "U"
    return [(path, space)] if isinstance(space, gymnasium.spaces.Text) or not is_string else []


def flatten_leaf(space: Any, value: Any) -> Any:
    if not isinstance(space, gymnasium.spaces.Text):
        return gymnasium.spaces.flatten(space, value)
    charset = sorted(space.character_set) if SORT_CHARSET else space.character_list
    codes, padding = {character: code for code, character in enumerate(charset)}, len(space.character_set)
    encoded = [codes.get(character, padding) for character in value[: space.max_length]]
    return np.array(encoded + [padding] * (space.max_length - len(encoded)), np.int32)


def flatten_observation(space: Any, observation: Any) -> Any:
    if not isinstance(space, gymnasium.spaces.Box):
        parts = [flatten_leaf(leaf, reduce(getitem, path, observation)) for path, leaf in list_leaves(space)]
        observation = np.concatenate(parts)
    return np.array(observation, np.float32).ravel()


def select_named_entries(entries: Any) -> dict[str, Any]:
    values = {name: entries[index] for name, index in OBSERVATION_INDICES.items()}
    for name, (size, first_value) in ONE_HOT.items():
        values[name] = (
            first_value + entries[OBSERVATION_INDICES[name] : OBSERVATION_INDICES[name] + size].argmax()
        )
    return values


def read_info_value(info: Any, path: str) -> float:
    """Return the number at `path`, or 0. Dots separate keys or indices, unless a key contains them."""
    key, _, rest = (path, "", "") if isinstance(info, Mapping) and path in info else path.partition(".")
    if isinstance(info, Mapping):
        value = info.get(key)
    else:
        is_sequence = isinstance(info, list | tuple) or np.ndim(info) > 0
        value = info[int(key)] if is_sequence and key.isdecimal() and int(key) < len(info) else None
    if value is None:
        return 0.0
    return read_info_value(value, rest) if rest else float(np.asarray(value).item())


def compute_reward_features(env_reward: Any) -> dict[str, float]:
    components = np.asarray(env_reward, np.float64).ravel()
    named = np.broadcast_to(components, REWARD_COMPONENT_COUNT) if REWARD_COMPONENT_COUNT else ()
    return {"reward": components.sum(), **{f"reward_{index}": value for index, value in enumerate(named)}}


def compute_action_features(action: Any) -> dict[str, float]:
    if not ACTION_COMPONENT_COUNT:
        return {"action": action}
    components = np.asarray(action, np.float32).ravel().tolist()
    return {
        "action_squared": sum(value * value for value in components),
        **{f"action_{index}": components[index] for index in range(ACTION_COMPONENT_COUNT)},
    }


def copy_action(action: Any) -> Any:
    """An environment may modify the array that it receives."""
    return np.array(action) if ACTION_COMPONENT_COUNT else int(action)


class ActionView:
    """One agent's actions as the learner sees them: flat, with choices that count from 0."""

    def __init__(self, env: Any, agent: Any = None) -> None:
        spaces, is_gymnasium = gymnasium.spaces, isinstance(env, gymnasium.Env)
        self._env_space = space = env.action_space if is_gymnasium else env.action_space(agent)
        has_mask_method = is_gymnasium and env.has_wrapper_attr("action_masks")
        self._get_mask = env.get_wrapper_attr("action_masks") if has_mask_method else None
        self._sizes: Any = []
        self.space: Any
        if isinstance(space, spaces.Box):
            # Stable-Baselines3 requires finite bounds.
            bounds = np.clip(np.array([space.low, space.high], np.float64), -MAX_BOUND, MAX_BOUND)
            self.space = spaces.Box(*bounds.astype(np.float32).reshape(2, -1))
        elif isinstance(space, spaces.MultiBinary):
            self._sizes = [2] * int(np.prod(space.shape))
            self.space = spaces.MultiBinary(len(self._sizes))
        elif isinstance(space, spaces.MultiDiscrete):
            self._sizes = space.nvec.ravel().tolist()
            self.space = spaces.MultiDiscrete(self._sizes)
        else:
            self._sizes, self.space = [int(space.n)], spaces.Discrete(space.n)
        self._masks = [np.ones(size, np.bool_) for size in self._sizes]

    def get_mask(self) -> Any:
        """Return whether each choice of each dimension is allowed, as one flat array."""
        return np.concatenate(self._masks)

    def update_mask(self, observation: Any, info: Mapping[str, Any]) -> None:
        if not APPLY_MASKS:
            return
        source = observation if isinstance(observation, Mapping) and "action_mask" in observation else info
        mask = self._get_mask() if callable(self._get_mask) else source.get("action_mask")
        values = np.ones(sum(self._sizes)) if mask is None else flatten_nested(mask)
        if isinstance(self.space, gymnasium.spaces.MultiBinary) and len(values) == len(self._sizes):
            values = np.stack([values != 1, values != 0], axis=1).ravel()
        masks = np.split(values > 0, np.cumsum(self._sizes)[:-1])
        self._masks = [mask if mask.any() else ~mask for mask in masks]

    def convert_action(self, action: Any) -> Any:
        """Return the environment's action. A masked choice becomes the lowest allowed one."""
        space, values = self._env_space, np.ravel(action)
        if isinstance(self.space, gymnasium.spaces.Box):
            values = values.astype(np.float32) if space.dtype.kind == "f" else np.rint(values)
            return np.asarray(np.clip(values.reshape(space.shape), space.low, space.high), space.dtype)
        choices = [
            choice if mask[choice] else mask.argmax()
            for choice, mask in zip(values.astype(int), self._masks, strict=True)
        ]
        values = np.reshape(choices, space.shape) + getattr(space, "start", 0)
        return values.astype(space.dtype) if space.shape else int(values)


def flatten_nested(mask: Any) -> Any:
    if isinstance(mask, list | tuple) and mask and not np.isscalar(mask[0]):
        return np.concatenate([flatten_nested(part) for part in mask])
    return np.ravel(mask)


class FeatureExtractor:
    """Computes the features of each step of one agent's episode."""

    def __init__(self, space: Any, observation: Any) -> None:
        self.timestep, self._space = 0, space
        self._observe(observation)

    def step(
        self, action: Any, observation: Any, env_reward: Any, terminated: bool, truncated: bool, info: Any
    ) -> dict[str, float]:
        self.timestep += 1
        truncated = (truncated or self.timestep == MAX_EPISODE_STEPS) and not terminated
        step = Step(
            self._observation, action, observation, env_reward, bool(terminated), bool(truncated), info
        )
        previous_entries = self._entries
        self._observe(observation)
        features = {
            **compute_reward_features(env_reward),
            "terminated": terminated,
            "truncated": truncated,
            **compute_action_features(action),
            "timestep": self.timestep,
            **self._entries,
            **{f"previous_{name}": value for name, value in previous_entries.items()},
            **{name: read_info_value(info, path) for name, path in INFO_PATHS.items()},
            **{name: function(step) for name, function in FEATURE_FUNCTIONS.items()},
        }
        rounded = {name: np.float32(value) for name, value in features.items()}
        add_formula_features(rounded)
        return {name: float(value) for name, value in rounded.items()}

    def _observe(self, observation: Any) -> None:
        # Copy it, since an environment may write its next observation into the same array.
        self._observation = copy.deepcopy(observation)
        self._entries = select_named_entries(flatten_observation(self._space, observation))


class GymnasiumReward(gymnasium.Wrapper[Any, Any, Any, Any]):
    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.extractor = FeatureExtractor(self.observation_space, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        original_action = copy_action(action)
        observation, env_reward, terminated, truncated, info = self.env.step(action)
        features = self.extractor.step(original_action, observation, env_reward, terminated, truncated, info)
        truncated = bool(features["truncated"])
        return observation, reward(features), terminated, truncated, {**info, "features": features}


class PettingZooReward(BaseParallelWrapper):  # type: ignore[misc]
    """Replaces the reward of `agents` only. The episode ends when one of them is done."""

    def __init__(self, env: Any, agents: Sequence[Any] = ()) -> None:
        """`agents` defaults to those that the learner controlled."""
        super().__init__(env)
        learner_agents = [agent for agent in env.possible_agents if AGENT in (None, str(agent))][:1]
        self.rewarded_agents = list(agents or (env.possible_agents if SELF_PLAY else learner_agents))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[Any, Any], dict[Any, Any]]:
        self._observations, infos = self.env.reset(seed=seed, options=options)
        self.agents = list(self.env.agents)
        self.extractors = {
            agent: FeatureExtractor(self.observation_space(agent), self._observations[agent])
            for agent in self.rewarded_agents
        }
        return self._observations, infos

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict[Any, Any], ...]:
        original_actions = {agent: copy_action(actions[agent]) for agent in self.extractors}
        observations, rewards, terminations, truncations, infos = map(dict, self.env.step(actions))
        done = any(
            terminations.get(agent) or truncations.get(agent) or agent not in self.env.agents
            for agent in self.rewarded_agents
        )
        for agent, extractor in self.extractors.items():
            observation, info = (
                observations.setdefault(agent, self._observations[agent]),
                infos.get(agent, {}),
            )
            result = observation, rewards.get(agent, 0), terminations.setdefault(agent, False), done, info
            features = extractor.step(original_actions[agent], *result)
            rewards[agent], infos[agent] = reward(features), {**info, "features": features}
        self._observations, self.agents = observations, list(self.env.agents)
        if done or self.extractors[self.rewarded_agents[0]].timestep == MAX_EPISODE_STEPS:
            truncations, self.agents = (
                {agent: not terminated for agent, terminated in terminations.items()},
                [],
            )
        return observations, rewards, terminations, truncations, infos
