"""The evaluation that a job runs: a fixed number of seeded episodes against each opponent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workers.arrays import StateDict
from workers.environments.interface import Environment, VectorEnv
from workers.jobs.interface import Metrics
from workers.learners.evaluation import EvaluationResult, evaluate_policy
from workers.learners.interface import Policy
from workers.seeds import derive_seed

EVAL_EPSILON = 0.01
"""The probability of a random action. Without any, two still paddles can return a flat ball forever."""

ROLLOUT_STEPS = 200
"""The rollout length. Evaluation stops at a multiple of it, and the rounding of metrics depends on it."""

PolicyFactory = Callable[[VectorEnv, int], Policy]
"""Builds the policy for all slots of a vector environment, from a seed."""


def get_term_metric(index: int) -> str:
    """Return the name of the metric that sums `EvaluationConfig.terms[index]`. No formula can name it."""
    return f"term {index}"


@dataclass(frozen=True)
class EvaluationConfig:
    """`episode_count` episodes against each opponent, each stopped after at most `max_episode_steps`."""

    opponents: tuple[str, ...]
    episode_count: int
    max_episode_steps: int
    seed: int
    terms: tuple[str, ...] = ()
    """Formulas over features that are summed over each episode, as further metrics."""

    def run_episodes(
        self, environment: Environment, build_policy: PolicyFactory
    ) -> tuple[Metrics, StateDict]:
        """Return, by opponent, the mean of each metric and the trace of the first episode."""
        first_episodes = range(0, len(self.opponents) * self.episode_count, self.episode_count)
        result = self.collect_episodes(environment, build_policy, first_episodes)
        means = {
            name: sums.reshape(-1, self.episode_count).mean(axis=1) for name, sums in result.metrics.items()
        }
        metrics = {
            opponent: {name: float(mean[index]) for name, mean in means.items()}
            for index, opponent in enumerate(self.opponents)
        }
        return metrics, dict(zip(self.opponents, result.traces, strict=True))

    def collect_episodes(
        self, environment: Environment, build_policy: PolicyFactory, trace_indices: Sequence[int]
    ) -> EvaluationResult:
        """Return the metrics of every episode, ordered by opponent."""
        env_opponents = [opponent for opponent in self.opponents for _ in range(self.episode_count)]
        env = environment.open(env_opponents, derive_seed(self.seed, "games"))
        description = environment.describe()
        term_metrics = {get_term_metric(index): term for index, term in enumerate(self.terms)}
        return evaluate_policy(
            build_policy(env, derive_seed(self.seed, "policy")),
            env,
            replace(description, metrics={**description.metrics, **term_metrics}),
            episode_count=len(env_opponents),
            max_episode_steps=self.max_episode_steps,
            rollout_length=ROLLOUT_STEPS,
            trace_indices=trace_indices,
        )
