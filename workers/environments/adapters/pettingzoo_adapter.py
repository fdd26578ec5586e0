"""The `EnvAdapter` for PettingZoo parallel environments."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from workers.environments.adapters.action_masks import find_mask, flatten_mask
from workers.environments.adapters.action_space import ActionConverter, inspect_action_space
from workers.environments.adapters.episode_limits import find_pettingzoo_limit
from workers.environments.adapters.interface import RANDOM, StepResult
from workers.environments.adapters.space_info import SpaceInfo, build_space_info
from workers.environments.interface import NO_OPPONENT, SELF
from workers.seeds import derive_seed
from workers.settings import SettingError
from workers.suggestions import format_unknown_name

Bot = Callable[[Any, Random], Any]
"""A scripted opponent, which maps an agent's observation to its action."""


class PettingZooAdapter:
    """The learner controls `agent`, or all agents if it has a slot for each. `opponent` controls the rest."""

    def __init__(
        self,
        env: Any,
        agent: str | None,
        slots: Sequence[int],
        opponent: str,
        bots: Mapping[str, Bot],
        *,
        applies_masks: bool,
    ) -> None:
        if not isinstance(env, ParallelEnv):
            raise SettingError(
                f"must return a pettingzoo.ParallelEnv, not a {type(env).__name__}. "
                "Turn-based (AEC) environments are not supported.",
                "make",
            )
        agents_by_name = {str(agent): agent for agent in env.possible_agents}
        if agent is not None and agent not in agents_by_name:
            raise SettingError(format_unknown_name("agent", agent, agents_by_name), "agent")
        self._agent = env.possible_agents[0] if agent is None else agents_by_name[agent]
        self._other_action_spaces = {
            other: env.action_space(other) for other in agents_by_name.values() if other != self._agent
        }
        self.env, self._bots, self._bot = env, bots, bots.get(opponent)
        self._slots = dict(zip([self._agent, *self._other_action_spaces], slots, strict=False))
        self._random_agents = {
            other: _RandomAgent(other, space, applies_masks=applies_masks)
            for other, space in self._other_action_spaces.items()
        }
        self._rng = Random()
        self._infos: Mapping[Any, Any] = {}
        self._observations: Mapping[Any, Any] = {}
        self.observation_space = env.observation_space(self._agent)
        self.action_space = env.action_space(self._agent)

    def get_space_info(self, kwargs: Mapping[str, Any]) -> SpaceInfo:
        limit = find_pettingzoo_limit(self.env, kwargs)
        space_info = build_space_info(
            self.observation_space, self.action_space, limit, self._list_opponents()
        )
        if SELF not in space_info.opponents:
            return space_info
        return space_info.model_copy(update={"self_play_slots": 1 + len(self._other_action_spaces)})

    def reset(self, seed: int, results: list[StepResult]) -> None:
        self._observations, self._infos = self.env.reset(seed=seed)
        # A derived seed keeps opponents independent of an env that seeds its own `Random` with `seed`.
        self._rng.seed(derive_seed(seed, "opponents"))
        for agent, slot in self._slots.items():
            if agent not in self.env.agents:
                raise SettingError(f"the learner controls {agent}, which is not in env.agents after reset().")
            results[slot] = self._observations[agent], 0, False, False, self._infos.get(agent, {})

    def step(self, actions: list[Any], results: list[StepResult]) -> None:
        env, slots, previous_observations = self.env, self._slots, self._observations
        joint_action = {
            agent: actions[slots[agent]] if agent in slots else self._select_opponent_action(agent)
            for agent in env.agents
        }
        self._observations, rewards, terminations, truncations, self._infos = env.step(joint_action)
        # When one slot's agent is done, the episode is truncated for a slot whose agent could continue.
        done = any(
            terminations.get(agent) or truncations.get(agent) or agent not in env.agents for agent in slots
        )
        for agent, slot in slots.items():
            results[slot] = (
                self._observations.get(agent, previous_observations[agent]),
                rewards.get(agent, 0),
                terminations.get(agent, False),
                done,
                self._infos.get(agent, {}),
            )

    def read_masks(self, results: list[StepResult], masks: list[Any]) -> None:
        for slot in self._slots.values():
            observation, *_, info = results[slot]
            masks[slot] = find_mask(observation, info)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _list_opponents(self) -> tuple[str, ...]:
        """Return the supported opponents. Self-play requires that all agents have equal spaces."""
        if not self._other_action_spaces:
            return (NO_OPPONENT,)
        has_equal_spaces = [
            space == self.action_space and self.env.observation_space(other) == self.observation_space
            for other, space in self._other_action_spaces.items()
        ]
        return (SELF, RANDOM, *self._bots) if all(has_equal_spaces) else (RANDOM, *self._bots)

    def _select_opponent_action(self, agent: Any) -> Any:
        if self._bot:
            return self._bot(self._observations[agent], self._rng)
        mask = find_mask(self._observations.get(agent), self._infos.get(agent, {}))
        return self._random_agents[agent].sample_action(self._rng, mask)


class _RandomAgent:
    def __init__(self, agent: Any, space: Any, *, applies_masks: bool) -> None:
        action_space = inspect_action_space(space, f"the actions of {agent}")
        self._spec, self._converter = action_space.build_spec(), ActionConverter(action_space, num_envs=1)
        self._applies_masks = applies_masks and action_space.kind != "box"

    def sample_action(self, rng: Random, mask: Any) -> Any:
        spec, is_masked = self._spec, self._applies_masks and mask is not None
        if spec.kind == "discrete" and not is_masked:
            actions = np.array([rng.randrange(spec.discrete_count)], np.int32)
        else:
            masks = flatten_mask(mask, spec)[:, None] if is_masked else None
            actions = spec.sample_batch(np.random.default_rng(rng.getrandbits(64)), num_envs=1, masks=masks)
        return self._converter.split_batch(self._converter.to_env_units(actions))[0]
