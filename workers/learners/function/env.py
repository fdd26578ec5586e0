"""The `make_env` that a training function receives, and the Gymnasium environments that it returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from workers.environments.interface import CONTINUES, TERMINATED, TRUNCATED, Environment
from workers.formulas.evaluator import FormulaEvaluator
from workers.learners.function.views import View, build_view, encode_action, read_action_masks
from workers.learners.interface import DivergedError
from workers.seeds import derive_seed


class CandidateEnv(gymnasium.Env[Any, Any]):
    """One agent's episodes under `reward`, each against a random one of `opponents`.

    It steps the vector environment that evo's own learners train on, so features and time limits are equal.
    """

    def __init__(
        self, environment: Environment, reward: str, opponents: Sequence[str], seed: int | None
    ) -> None:
        description = environment.describe()
        self._opponents, self._feature_names = opponents, list(description.features)
        self._views = {name: build_view(environment, environment.open([name], 0)) for name in set(opponents)}
        self._view: View = self._views[opponents[0]]
        self.observation_space, self.action_space = self._view.observation_space, self._view.action_space
        self._reward = FormulaEvaluator(reward, description.features)
        self._action_spec = description.action_spec
        self._actions = self._action_spec.allocate_batch(1)
        self._features = np.zeros((1, len(description.features), 1), np.float32)
        self._step_types = np.full(1, TERMINATED, np.int32)
        super().reset(seed=seed)
        self.action_space.seed(seed)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        opponent = self._opponents[int(self.np_random.integers(len(self._opponents)))]
        self._view = self._views[opponent]
        self._view.reset(opponent, int(self.np_random.integers(2**63)))
        self._step_types[0] = CONTINUES
        return self._view.get_observation(0), self._view.get_info(0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._step_types[0] != CONTINUES:
            raise gymnasium.error.ResetNeeded("No episode is in progress: call reset() before step().")
        self._actions[..., 0] = encode_action(self.action_space, action)
        self._view.env.step(self._actions, self._features[0], self._step_types)
        reward, step_type = self._reward(self._features).item(), self._step_types.item()
        if not np.isfinite(reward):
            raise DivergedError(f"The reward stopped being finite: it was {reward}.")
        features = dict(zip(self._feature_names, self._features.ravel().tolist(), strict=True))
        info = self._view.get_info(0) | {"features": features}
        return self._view.get_observation(0), reward, step_type == TERMINATED, step_type == TRUNCATED, info

    def action_masks(self) -> NDArray[np.bool_]:
        """Return the allowed choices, under the name that sb3-contrib's MaskablePPO calls."""
        return read_action_masks(self._view, self._action_spec)[:, 0]

    def close(self) -> None:
        for view in self._views.values():
            view.close()


@dataclass
class EnvFactory:
    """A picklable `make_env`."""

    environment: Environment
    reward: str
    opponents: Sequence[str]
    seed: int
    _process_id: int = field(default_factory=os.getpid)
    _env_count: int = 0

    def __call__(self) -> CandidateEnv:
        self._env_count += 1
        # Copies in subprocesses have equal counts, so there an unseeded env uses entropy, as in Gymnasium.
        seed = derive_seed(self.seed, self._env_count) if os.getpid() == self._process_id else None
        return CandidateEnv(self.environment, self.reward, self.opponents, seed)
