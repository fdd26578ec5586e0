"""The job that calls a plug-in's training function, then evaluates the policy that it returns."""

import copy
import random
import reprlib
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from safetensors.numpy import save

from workers.environments.interface import Environment, VectorEnv
from workers.jobs.evaluation import EVAL_EPSILON, EvaluationConfig
from workers.jobs.interface import Inputs, Output
from workers.jobs.recording import RECORDING_ARTIFACT, record_episode
from workers.jobs.timing import start_cpu_timer
from workers.jobs.training import TRACE_ARTIFACT
from workers.learners.function.settings import FunctionAlgorithm
from workers.learners.interface import DivergedError, Policy
from workers.plugins import Plugin, PluginError, locate_function
from workers.seeds import derive_seed

# Trainers pass `seed + env_index` to NumPy's legacy generator, which takes 32 bits.
_SEED_MODULUS = 2**31


@dataclass(frozen=True)
class TrainWithFunction:
    environment: Environment
    plugin: Plugin
    algorithm: FunctionAlgorithm
    reward: str
    opponents: tuple[str, ...]
    seed: int
    total_timesteps: int
    """The function trains from scratch for this many steps."""
    evaluation: EvaluationConfig
    files: frozenset[str]
    """The requested artifacts, of which only TRACE_ARTIFACT and RECORDING_ARTIFACT exist."""

    def run(self, inputs: Inputs) -> Output:
        # Imported here, so that planning a job does not import Gymnasium.
        from workers.learners.function.policy import batch_policy

        train = self.plugin.get_function(self.algorithm.train)
        origin, get_cpu_seconds = (
            locate_function(train) or self.plugin.file,
            start_cpu_timer(self.environment),
        )
        try:
            policy = self._call_function(train)
        except DivergedError as error:
            return Output(failure=str(error), cpu_seconds=get_cpu_seconds())
        if not callable(policy):
            raise PluginError(
                f"{origin}: {self.algorithm.train} must return a function from an observation to an action, "
                f"not {reprlib.repr(policy)}."
            )

        def build_policy(env: VectorEnv, seed: int) -> Policy:
            return batch_policy(policy, self.environment, env, epsilon=EVAL_EPSILON, seed=seed, origin=origin)

        metrics, traces = self.evaluation.run_episodes(self.environment, build_policy)
        files = {TRACE_ARTIFACT: save(traces)} if TRACE_ARTIFACT in self.files else {}
        if RECORDING_ARTIFACT in self.files:
            # The reward "0" adds no timestep to the observations, which stay the environment's own.
            files[RECORDING_ARTIFACT] = save(
                record_episode(self.environment, "0", self.evaluation, build_policy)
            )
        return Output(metrics, files, train_steps=self.total_timesteps, cpu_seconds=get_cpu_seconds())

    def _call_function(self, train: Any) -> Any:
        from workers.learners.function.env import EnvFactory

        # A vector env's subprocesses cannot import the plug-in's own wrappers and functions.
        import_module("cloudpickle").register_pickle_by_value(self.plugin.load())
        seed = derive_seed(self.seed, "learner") % _SEED_MODULUS
        # Otherwise a trainer that samples from the global generators would depend on the worker's last job.
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        return train(
            EnvFactory(self.environment, self.reward, self.opponents, derive_seed(self.seed, "games")),
            hyperparameters=copy.deepcopy(self.algorithm.hyperparameters),
            total_timesteps=self.total_timesteps,
            seed=seed,
        )
