"""The job that evaluates a baseline, a trained policy, or one trained policy against another."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from safetensors.numpy import load

from workers.arrays import Floats
from workers.environments.actions import Actions
from workers.environments.interface import Environment, VectorEnv
from workers.environments.wrappers.time_aware import wrap_for_reward
from workers.jobs.baselines import build_baseline_policy
from workers.jobs.evaluation import EVAL_EPSILON, EvaluationConfig
from workers.jobs.interface import Inputs, Output
from workers.jobs.timing import start_cpu_timer
from workers.jobs.training import POLICY_ARTIFACT
from workers.learners.interface import Algorithm, Policy
from workers.seeds import derive_seed

PLAYER, OPPONENT = "player", "rival"
"""The input names and seed labels of the two agents in cross-play."""


@dataclass(frozen=True)
class BaselineAgent:
    name: str
    """A key of `BASELINES`."""

    def wrap_environment(self, environment: Environment) -> Environment:
        return environment

    def build_policy(self, environment: Environment, inputs: Inputs, num_envs: int, seed: int) -> Policy:
        return build_baseline_policy(environment.describe(), self.name, num_envs, seed)


@dataclass(frozen=True)
class TrainedAgent:
    """A policy that an earlier job trained."""

    algorithm: Algorithm
    reward: str
    """The reward that it was trained on, which determines whether it observes the timestep."""
    input_name: str = POLICY_ARTIFACT
    """The job input that holds its weights."""
    seed_label: str | None = None
    """If set, its seed is derived with this label, so that two agents in one job explore independently."""

    def wrap_environment(self, environment: Environment) -> Environment:
        return wrap_for_reward(environment, self.reward)

    def build_policy(self, environment: Environment, inputs: Inputs, num_envs: int, seed: int) -> Policy:
        return self.algorithm.policy(
            environment.describe(),
            load(inputs[self.input_name]),
            seats=num_envs,
            randomness=EVAL_EPSILON,
            seed=derive_seed(seed, self.seed_label) if self.seed_label else seed,
        )


@dataclass(frozen=True)
class Evaluate:
    environment: Environment
    agents: tuple[BaselineAgent | TrainedAgent, ...]
    """The first agent is measured. A second one controls the other players, so it requires that
    `evaluation.opponents` is `(SELF,)`.
    """
    evaluation: EvaluationConfig

    def run(self, inputs: Inputs) -> Output:
        algorithms = [agent.algorithm for agent in self.agents if isinstance(agent, TrainedAgent)]
        get_cpu_seconds = start_cpu_timer(self.environment, *algorithms)
        # If any agent observes the timestep, the shared environment must include it.
        environment = max(
            (agent.wrap_environment(self.environment) for agent in self.agents),
            key=lambda wrapped: wrapped.describe().observation_size,
        )
        metrics, _ = self.evaluation.run_episodes(environment, partial(self._build_joint_policy, inputs))
        return Output(metrics, cpu_seconds=get_cpu_seconds())

    def _build_joint_policy(self, inputs: Inputs, env: VectorEnv, seed: int) -> Policy:
        """Give a second agent every env slot but the first of each env."""
        num_envs = env.observations.shape[-1]
        bounds = [0, self.evaluation.episode_count, num_envs] if len(self.agents) > 1 else [0, num_envs]
        assignments = []
        for agent, (start, stop) in zip(self.agents, pairwise(bounds), strict=True):
            environment = agent.wrap_environment(self.environment)
            # The timestep is the last row of the observations, so this omits it where it is not expected.
            rows = slice(environment.describe().observation_size)
            policy = agent.build_policy(environment, inputs, stop - start, seed)
            assignments.append((policy, rows, slice(start, stop)))
        if len(assignments) == 1:
            return assignments[0][0]

        def act(observations: Floats, actions: Actions) -> None:
            for policy, rows, slots in assignments:
                policy(observations[rows, slots], actions[..., slots])

        return act
