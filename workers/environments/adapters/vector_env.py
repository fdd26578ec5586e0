"""Steps copies of an external environment in sequence.

An env's own state cannot be saved without pickling it. So a checkpoint holds each env's episode index, which
determines its seed, and the episode's actions so far. `restore` replays those actions. If that does not
reproduce the episodes, the next step restarts them.
"""

import inspect
import itertools
import linecache
import logging
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints, StateDict
from workers.environments.actions import Actions
from workers.environments.adapters.action_masks import ActionMasks
from workers.environments.adapters.action_space import ActionConverter
from workers.environments.adapters.episode_limits import iterate_layers
from workers.environments.adapters.episodes import EpisodeTracker, sum_rewards
from workers.environments.adapters.feature_extractor import FeatureExtractor, FeatureFunction
from workers.environments.adapters.feature_spec import FeatureSpec
from workers.environments.adapters.interface import EnvAdapter, StepResult
from workers.environments.adapters.observations import ObservationFlattener
from workers.environments.adapters.space_info import SpaceInfo
from workers.environments.interface import REPLAY_FAILED_KEY, SELF
from workers.environments.wrappers.frame_stack import FrameStack
from workers.seeds import derive_seed
from workers.suggestions import format_unknown_name

# Some environments pass their seed on as a 32-bit integer.
_SEED_MODULUS = 2**31

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class VectorEnvConfig:
    make_adapter: Callable[[Sequence[int], str], EnvAdapter]
    """Builds one env from its slots and its opponent."""
    space_info: SpaceInfo
    feature_spec: FeatureSpec
    feature_functions: Sequence[FeatureFunction]
    max_episode_steps: int
    normalize_observations: bool
    frame_size: int | None
    """Set if observations are frame stacks."""
    observes_masks: bool
    """Whether the action masks follow the observation's own entries."""
    repeatable: bool


class SyncVectorEnv:
    """A `VectorEnv` that vectorizes everything but the env's own `step` and the plug-in's functions."""

    def __init__(self, config: VectorEnvConfig, opponents: Sequence[str], seed: int) -> None:
        self._config, self._seed, space_info = config, seed, config.space_info
        self._adapters: list[EnvAdapter] = []
        self._finalizer = weakref.finalize(self, _close_adapters, self._adapters)
        num_envs = self._make_adapters(opponents)
        self.observation_space = self._adapters[0].observation_space
        self.action_space = self._adapters[0].action_space
        """The env's own spaces, for the learner's agent."""
        self._action_spec = space_info.get_action_space().build_spec()
        self._converter = ActionConverter(space_info.get_action_space(), num_envs)
        self._flattener = ObservationFlattener(
            self.observation_space,
            normalize=config.normalize_observations,
            sort_charset=space_info.sorts_charset,
        )
        self._feature_extractor = FeatureExtractor(
            config.feature_spec, config.feature_functions, self._converter.split_batch
        )
        self._episodes = EpisodeTracker(num_envs, config.max_episode_steps)
        self._episode_indices = np.zeros(len(opponents), np.int64)
        self._action_history: deque[Actions] = deque(maxlen=config.max_episode_steps * config.repeatable)
        self._results: list[StepResult] = [(None, 0, False, False, {})] * num_envs
        self._has_failed_replay = False
        self._allocate_observations(num_envs)
        self._reset_all_envs()
        self._reset_observations()

    def step(self, actions: Actions, features: Floats, step_types: Ints) -> None:
        if self._masks:
            actions = self._masks.replace_masked_actions(actions)
        env_actions, results = self._converter.to_env_units(actions), self._results
        self._action_history.append(env_actions)
        action_list, resets = self._converter.split_batch(env_actions), self._episodes.dones.tolist()
        for env_index, adapter in enumerate(self._adapters):
            if resets[env_index]:
                self._episode_indices[env_index] += 1
                self._reset_env(env_index)
            else:
                adapter.step(action_list, results)

        observations, rewards, terminations, truncations, _ = zip(*results, strict=True)
        self._update_observations(observations, resets)
        self._episodes.record_step(rewards, terminations, truncations, features, step_types)
        self._feature_extractor.fill_features(features, env_actions, results, resets)
        if True in resets:
            features[:, resets] = 0

    def get_step_results(self) -> Sequence[StepResult]:
        """Return what each slot's env returned last. After a reset, the reward is 0."""
        return self._results

    def reset(self, seed: int) -> None:
        """Start again as if the envs had been opened with `seed`."""
        self._seed, episodes = seed, self._episodes
        for array in (self._episode_indices, episodes.timesteps, episodes.returns, episodes.dones):
            array[:] = 0
        self._action_history.clear()
        self._reset_all_envs()
        self._reset_observations()

    def get_action_masks(self) -> NDArray[np.bool_] | None:
        """Return whether each choice of each dimension is allowed, [choices, num_envs]."""
        return self._masks.values > 0 if self._masks else None

    def close(self) -> None:
        self._finalizer()

    def render(self, env_index: int) -> Any:
        return self._adapters[env_index].render()

    def read_source(self) -> str:
        """Return the source code of the modules that define the env and its wrappers, where it exists."""
        layers = iterate_layers(self._adapters[0].env)
        modules = {inspect.getmodule(base) for layer in layers for base in type(layer).__mro__}
        paths = [getattr(module, "__file__", None) or "" for module in modules]
        return "".join(line for path in paths if path.endswith(".py") for line in linecache.getlines(path))

    def state(self) -> StateDict:
        episodes, spec, history = self._episodes, self._action_spec, list(self._action_history)
        actions = history[max(len(history) - episodes.timesteps.max(), 0) :]
        return {
            "episodes": self._episode_indices.copy(),
            "timesteps": episodes.timesteps.copy(),
            "over": episodes.dones.copy(),
            "actions": np.array(actions, spec.dtype).reshape(len(actions), *spec.shape, len(self._results)),
            "scores": episodes.returns.copy(),
            "entries": self._flat_observations.T.copy(),
            **({"masks": self._masks.values.copy()} if self._masks else {}),
            **(self._frame_stack.state() if self._frame_stack else {}),
            **({REPLAY_FAILED_KEY: np.ones(1, np.bool_)} if self._has_failed_replay else {}),
        }

    def restore(self, state: StateDict) -> None:
        shapes = state["episodes"].shape, state["entries"].shape
        expected_shapes = self._episode_indices.shape, self._flat_observations.T.shape
        if shapes != expected_shapes:
            raise ValueError(
                f"The state's envs and observations have shapes {shapes}, not {expected_shapes}."
            )
        if not self._config.repeatable:
            self._schedule_restart(state)
        elif not self.replay_episodes(state):
            _logger.warning(
                "The same seed and actions gave another episode, so the episodes restart. "
                "The run continues, but is not bit-repeatable."
            )
            self._has_failed_replay = True
            self._schedule_restart(state)

    def replay_episodes(self, state: StateDict) -> bool:
        """Replay the episodes of `state` up to their timesteps, and return whether that reproduced them."""
        episodes = self._episodes
        self._episode_indices[:], episodes.timesteps[:] = state["episodes"], state["timesteps"]
        episodes.dones[:], episodes.returns[:] = state["over"], 0
        self._action_history.clear()
        self._action_history.extend(state["actions"].copy())
        self._reset_all_envs()
        if not self._replay_actions():
            return False
        self._reset_observations()
        if self._frame_stack:
            self._frame_stack.restore(state)
        # Compare the returns too, since observations may not reveal all of an env's randomness.
        replayed = self.state()
        names = state.keys() - {REPLAY_FAILED_KEY}
        return all(np.array_equal(replayed[name], state[name], equal_nan=True) for name in names)

    def _replay_actions(self) -> bool:
        """Return False as soon as an episode deviates in a way that prevents the next step."""
        for index, env_actions in enumerate(self._action_history):
            remaining_steps = len(self._action_history) - index
            is_started = self._episodes.timesteps >= remaining_steps
            action_list = self._converter.split_batch(env_actions)
            try:
                for adapter in itertools.compress(self._adapters, is_started):
                    adapter.step(action_list, self._results)
            except (MemoryError, OSError):  # The machine's fault must not change the results.
                raise
            except Exception:  # The env accepted this action before, so its state differs.
                return False
            _, rewards, terminations, truncations, _ = zip(*self._results, strict=True)
            self._episodes.returns += sum_rewards(rewards)
            if remaining_steps > 1 and (any(terminations) or any(truncations)):
                return False
        return True

    def _schedule_restart(self, state: StateDict) -> None:
        """Keep the saved observations, which learners bootstrap from, and reset the envs at the next step."""
        self._episode_indices[:], self._episodes.dones[:] = state["episodes"], True
        self._episodes.timesteps[:] = 0
        self._action_history.clear()
        self._flat_observations = state["entries"].T.copy()
        if self._frame_stack:
            self._frame_stack.restore(state)
        else:
            self._flattener.write_normalized_rows(self._flat_observations, self._entry_rows)
        if self._masks:
            self._masks.values[...] = state["masks"]

    def _make_adapters(self, opponents: Sequence[str]) -> int:
        """Build one env per opponent, and return the number of env slots."""
        space_info, slot_count = self._config.space_info, len(opponents)
        for env_index, opponent in enumerate(opponents):
            if opponent not in space_info.opponents:
                raise ValueError(format_unknown_name("opponent", opponent, space_info.opponents))
            extra_count = space_info.self_play_slots - 1 if opponent == SELF else 0
            slots = [env_index, *range(slot_count, slot_count + extra_count)]
            self._adapters.append(self._config.make_adapter(slots, opponent))
            slot_count += extra_count
        return slot_count

    def _allocate_observations(self, num_envs: int) -> None:
        config, entry_count = self._config, self._config.space_info.observation_size
        mask_count = sum(self._action_spec.sizes) if config.space_info.applies_masks else 0
        rows = np.zeros(((0 if config.frame_size else entry_count) + mask_count, num_envs), np.float32)
        self._entry_rows, mask_rows = np.split(rows, [len(rows) - mask_count])
        self._masks = ActionMasks(self._action_spec, mask_rows) if mask_count else None
        self._frame_stack = FrameStack(config.frame_size, num_envs) if config.frame_size else None
        self.observations: Floats = rows if config.observes_masks else self._entry_rows
        if self._frame_stack:
            self.observations = self._frame_stack.observations

    def _reset_all_envs(self) -> None:
        for env_index in range(len(self._adapters)):
            self._reset_env(env_index)

    def _reset_env(self, env_index: int) -> None:
        seed = derive_seed(self._seed, env_index, int(self._episode_indices[env_index])) % _SEED_MODULUS
        self._adapters[env_index].reset(seed, self._results)

    def _reset_observations(self) -> None:
        observations = [observation for observation, *_ in self._results]
        self._update_observations(observations, [True] * len(observations))

    def _update_observations(self, observations: Sequence[Any], resets: Sequence[bool]) -> None:
        self._flat_observations = self._flattener.flatten_batch(observations)
        if self._frame_stack:
            self._frame_stack.push(self._flattener.to_images(observations), resets)
        else:
            self._flattener.write_normalized_rows(self._flat_observations, self._entry_rows)
        if self._masks:
            masks: list[Any] = [None] * len(observations)
            for adapter in self._adapters:
                adapter.read_masks(self._results, masks)
            self._masks.update_values(masks)
        self._feature_extractor.record_observations(observations, self._flat_observations)


def _close_adapters(adapters: list[EnvAdapter]) -> None:
    for adapter in adapters:
        adapter.close()
