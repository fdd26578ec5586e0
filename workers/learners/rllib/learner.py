"""The training loop of both algorithms: collect a rollout, then pass it to RLlib's `Learner`.

It replaces RLlib's `Algorithm`, which starts Ray even without remote workers, and whose `EnvRunner` cannot
checkpoint its environments.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from workers.arrays import Floats, Ints, StateDict, flatten_state, get_substate
from workers.devices import prepare_torch_device
from workers.environments.interface import Description, VectorEnv
from workers.learners.interface import DivergedError, Reward
from workers.learners.rllib.builder import apply_common_settings, build_learner
from workers.learners.rllib.episodes import split_into_episodes
from workers.learners.rllib.hyperparameters import RLlibHyperparameters
from workers.learners.rollout import Rollout, RolloutCollector, compute_rewards
from workers.seeds import derive_seed

_VALUE_HEAD = "vf"


class RLlibLearner(ABC):
    """A `Learner` that stops only between rollouts, and reseeds the global generators for each one."""

    POLICY_ENCODER: ClassVar[str]
    POLICY_HEAD: ClassVar[str]
    """The names of the two submodules of the `RLModule` that form the policy network."""

    def __init__(
        self,
        settings: RLlibHyperparameters,
        description: Description,
        env: VectorEnv,
        reward: Reward,
        *,
        total_timesteps: int,
        seed: int,
    ) -> None:
        self.steps = 0
        self._settings, self._reward, self._seed = settings, reward, seed
        self._collector = RolloutCollector(env, description, settings.fragment)
        self._device = prepare_torch_device(settings.device)
        total_timesteps = max(total_timesteps, 1)
        self.config = apply_common_settings(self._build_config(total_timesteps), settings, total_timesteps)
        with _seed_global_generators(derive_seed(seed, "weights"), self._device):
            self.learner = build_learner(
                self.config, description, self._device, (self.POLICY_HEAD, _VALUE_HEAD)
            )
        self.module = self.learner.module[DEFAULT_MODULE_ID]
        self._optimizer = self.learner.get_optimizer()
        # RLlib's initial learning rate is a tensor and later ones are floats. Adam rounds them differently.
        self._optimizer.param_groups[0]["lr"] = settings.learning_rate

    @abstractmethod
    def _build_config(self, total_timesteps: int) -> Any:
        """Return an `AlgorithmConfig` with the settings that are specific to the algorithm."""

    @abstractmethod
    def _select_actions(self, batch: dict[str, torch.Tensor], actions: Ints) -> StateDict:
        """Fill `actions`, and return the module's outputs [num_envs, ...] that training needs."""

    @abstractmethod
    def _train_on_rollout(self, rollout: Rollout, module_outputs: StateDict) -> None: ...

    def train(self, until: int) -> None:
        while self.steps < until:
            with _seed_global_generators(derive_seed(self._seed, "block", self.steps), self._device):
                self._train_on_rollout(*self._collect_rollout())

    def weights(self) -> StateDict:
        submodules = [self.module.get_submodule(name) for name in (self.POLICY_ENCODER, self.POLICY_HEAD)]
        layers = [
            layer
            for submodule in submodules
            for layer in submodule.modules()
            if isinstance(layer, torch.nn.Linear)
        ]
        return flatten_state(
            **{str(index): to_arrays(layer.state_dict()) for index, layer in enumerate(layers)}
        )

    def state(self) -> StateDict:
        adam = self._optimizer.state_dict()
        return flatten_state(
            loop={"steps": np.array([self.steps]), "rate": np.array([adam["param_groups"][0]["lr"]])},
            module=to_arrays(self.module.state_dict()),
            adam=flatten_state(
                **{str(index): to_arrays(moments) for index, moments in adam["state"].items()}
            ),
        )

    def restore(self, state: StateDict) -> None:
        self.steps = state["loop.steps"].item()
        self.module.load_state_dict(_to_tensors(get_substate(state, "module")))
        (group,) = self._optimizer.state_dict()["param_groups"]
        moments = {index: _to_tensors(get_substate(state, f"adam.{index}")) for index in group["params"]}
        self._optimizer.load_state_dict(
            {
                "state": {index: tensors for index, tensors in moments.items() if tensors},
                "param_groups": [{**group, "lr": state["loop.rate"].item()}],
            }
        )

    def _collect_rollout(self) -> tuple[Rollout, StateDict]:
        """Return a new rollout, and the module's outputs [steps, num_envs, ...]."""
        step_outputs = []

        def act(observations: Floats, actions: Ints) -> None:
            if not np.isfinite(observations).all():
                raise DivergedError(f"The observations stopped being finite by step {self.steps:,}.")
            batch = {Columns.OBS: torch.tensor(np.ascontiguousarray(observations.T)).to(self._device)}
            with torch.no_grad():
                step_outputs.append(self._select_actions(batch, actions))
            self.steps += len(actions)

        # Copied, because episodes and the replay buffer keep references to the arrays.
        rollout = self._collector.collect_rollout(act).copy()
        return rollout, {
            name: np.stack([outputs[name] for outputs in step_outputs]) for name in step_outputs[0]
        }

    def _build_episodes(self, rollout: Rollout, module_outputs: StateDict) -> list[SingleAgentEpisode]:
        rewards = compute_rewards(self._reward, rollout.features, rollout.step_types, self.steps)
        return split_into_episodes(rollout, rewards, module_outputs)

    def _update_module(self, episodes: list[SingleAgentEpisode], timestep: int, **options: object) -> None:
        """Train on `episodes`. `timestep` drives RLlib's schedules and target network updates."""
        try:
            self.learner.update(
                episodes=episodes, timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: timestep}, **options
            )
        except DivergedError as error:
            raise DivergedError(f"{error} by step {self.steps:,}.") from None


def to_arrays(tensors: dict[str, torch.Tensor]) -> StateDict:
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def _to_tensors(arrays: StateDict) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


@contextmanager
def _seed_global_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of torch and NumPy, which RLlib uses, and restore their states on exit."""
    numpy_state = np.random.get_state()  # noqa: NPY002
    np.random.seed(divmod(seed, 1 << 32))  # noqa: NPY002
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                torch.cuda.manual_seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
