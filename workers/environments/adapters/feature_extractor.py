"""Computes the features that a `FeatureSpec` defines, for all env slots at once."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.compilation import kernel
from workers.environments.actions import Actions
from workers.environments.adapters.episodes import ACTION_ROW, TERMINATED_ROW, TRUNCATED_ROW, flatten_reward
from workers.environments.adapters.feature_spec import FeatureSpec
from workers.environments.adapters.info_values import read_info_value
from workers.environments.adapters.interface import BUILT_IN_FEATURES, Step, StepResult
from workers.environments.adapters.space_info import OneHot
from workers.formulas.evaluator import FormulaEvaluator
from workers.settings import SettingError

FeatureFunction = Callable[[Step], float]

_FIRST_COMPONENT_ROW = len(BUILT_IN_FEATURES)
_NOT_ONE_HOT = OneHot(size=0, first_value=0)


class FeatureExtractor:
    """Call `record_observations` with every observation, and `fill_features` after each step."""

    def __init__(
        self,
        spec: FeatureSpec,
        functions: Sequence[FeatureFunction],
        split_actions: Callable[[Actions], list[Any]],
    ) -> None:
        self._spec, self._functions, self._split_actions = spec, functions, split_actions
        self._entry_table = np.array(
            [(i, *spec.one_hot.get(name, _NOT_ONE_HOT)) for name, i in spec.observation_indices.items()],
            np.int64,
        ).reshape(-1, 3)
        self._first_reward_row = _FIRST_COMPONENT_ROW + spec.action_component_count
        self._first_entry_row = self._first_reward_row + spec.reward_component_count
        self._first_info_row = self._first_entry_row + 2 * len(self._entry_table)
        self._formulas = [FormulaEvaluator(text, spec.describe_features()) for text in spec.formulas.values()]
        self._flat_observations: Floats = np.empty((0, 0), np.float32)
        self._previous_flat_observations = self._flat_observations
        self._observations: list[Any] = []
        self._previous_observations = self._observations

    def record_observations(self, observations: Sequence[Any], flat_observations: Floats) -> None:
        """`flat_observations` [num_envs, observation_size] must not be modified afterwards."""
        self._previous_flat_observations, self._flat_observations = self._flat_observations, flat_observations
        if self._functions:
            # Copy them, since an environment may write its next observation into the same array.
            self._previous_observations = self._observations
            self._observations = [_copy_observation(observation) for observation in observations]

    def fill_features(
        self, features: Floats, env_actions: Actions, results: list[StepResult], resets: list[bool]
    ) -> None:
        """Fill the rows that `EpisodeTracker` does not. The values of reset slots are meaningless."""
        spec, row = self._spec, self._first_info_row
        if spec.action_component_count:
            _write_action_components(env_actions, spec.action_component_count, features)
        else:
            features[ACTION_ROW] = env_actions
        if spec.reward_component_count:
            self._write_reward_components(results, features[self._first_reward_row : self._first_entry_row])
        _write_entries(
            self._flat_observations,
            self._previous_flat_observations,
            self._entry_table,
            self._first_entry_row,
            features,
        )
        for setting_key, path in spec.info_paths.values():
            try:
                features[row] = [
                    0 if is_reset else read_info_value(result[-1], path)
                    for result, is_reset in zip(results, resets, strict=True)
                ]
            except ValueError as error:
                raise SettingError(str(error), "info", setting_key) from None
            row += 1
        steps = self._build_steps(features, env_actions, results, resets) if self._functions else []
        for function in self._functions:
            features[row] = [0 if step is None else function(step) for step in steps]
            row += 1
        for formula in self._formulas:
            features[row] = formula(features[None])[0]
            row += 1

    def _write_reward_components(self, results: list[StepResult], rows: Floats) -> None:
        for slot, (_, reward, *_) in enumerate(results):
            components = flatten_reward(reward)
            # A plain 0 is a zero vector.
            if len(components) != len(rows) and components.tolist() != [0]:
                raise ValueError(f"a reward is {reward}, but earlier ones had {len(rows)} components.")
            rows[:, slot] = components

    def _build_steps(
        self, features: Floats, env_actions: Actions, results: list[StepResult], resets: list[bool]
    ) -> list[Step | None]:
        end_flags = (features[TERMINATED_ROW : TRUNCATED_ROW + 1].T > 0).tolist()
        actions = self._split_actions(env_actions)
        return [
            None if is_reset else Step(previous, action, observation, reward, terminated, truncated, info)
            for previous, action, (observation, reward, _, _, info), (terminated, truncated), is_reset in zip(
                self._previous_observations, actions, results, end_flags, resets, strict=True
            )
        ]


@kernel
def _write_action_components(actions: Actions, component_count: int, features: Floats) -> None:
    """Write the sum of squares of `actions` [dimensions, num_envs], and the first `component_count` rows."""
    for slot in range(actions.shape[1]):
        total = 0.0
        for dimension in range(len(actions)):
            value = np.float64(actions[dimension, slot])
            total += value * value
            if dimension < component_count:
                features[_FIRST_COMPONENT_ROW + dimension, slot] = value
        features[ACTION_ROW, slot] = total


@kernel
def _write_entries(
    observations: Floats,
    previous_observations: Floats,
    entry_table: NDArray[np.int64],
    first_row: int,
    features: Floats,
) -> None:
    """Write each named entry after the step, then before it. A table row is an index and its `OneHot`."""
    row = first_row
    for source in (observations, previous_observations):
        for entry in range(len(entry_table)):
            index, one_hot_size, first_value = entry_table[entry]
            for slot in range(len(source)):
                features[row, slot] = source[slot, index]
                for offset in range(one_hot_size):
                    if source[slot, index + offset]:
                        features[row, slot] = first_value + offset
            row += 1


def _copy_observation(observation: Any) -> Any:
    return observation.copy() if isinstance(observation, np.ndarray) else copy.deepcopy(observation)
