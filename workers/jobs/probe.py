"""The job that measures the terms of a search space in random play, before any training."""

from dataclasses import dataclass
from itertools import count, product

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.environments.actions import Actions
from workers.environments.interface import Environment, VectorEnv
from workers.formulas.evaluator import FormulaEvaluator
from workers.jobs.baselines import build_baseline_policy
from workers.jobs.evaluation import EvaluationConfig, get_term_metric
from workers.jobs.interface import Inputs, Output
from workers.jobs.timing import start_cpu_timer
from workers.learners.interface import Policy

SCALES_KEY = "scales"
"""The key in a probe's metrics of the scale of each term."""


def get_episode_key(opponent: str, episode: int) -> str:
    """Return the key in a probe's metrics of one episode's metrics."""
    return f"{opponent}/{episode}"


@dataclass(frozen=True)
class Probe:
    environment: Environment
    evaluation: EvaluationConfig
    action_repeat: int
    """The steps for which a random action is held. Long repeats reach states that jitter does not."""
    discount: float

    def run(self, inputs: Inputs) -> Output:
        get_cpu_seconds, evaluation = start_cpu_timer(self.environment), self.evaluation
        episodes = list(product(evaluation.opponents, range(evaluation.episode_count)))
        result = evaluation.collect_episodes(self.environment, self._build_policy, range(len(episodes)))
        metrics = {
            get_episode_key(*episode): {name: float(sums[index]) for name, sums in result.metrics.items()}
            for index, episode in enumerate(episodes)
        }
        scales = compute_term_scales(self._evaluate_terms(result.traces), self.discount)
        metrics[SCALES_KEY] = {get_term_metric(index): float(scale) for index, scale in enumerate(scales)}
        return Output(metrics, cpu_seconds=get_cpu_seconds())

    def _build_policy(self, env: VectorEnv, seed: int) -> Policy:
        description, num_envs = self.environment.describe(), env.observations.shape[-1]
        act_randomly = build_baseline_policy(description, "random", num_envs, seed)
        spec, steps = description.action_spec, count()
        if spec.mask_offset is not None:  # A mask may forbid the held action.
            return act_randomly
        held_actions = spec.allocate_batch(num_envs)

        def act(observations: Floats, actions: Actions) -> None:
            if next(steps) % self.action_repeat == 0:
                act_randomly(observations, held_actions)
            actions[...] = held_actions

        return act

    def _evaluate_terms(self, traces: list[Floats]) -> list[Floats]:
        """Return the values [steps, terms] of each trace."""
        feature_names = self.environment.describe().features
        features = np.concatenate(traces).T[None]
        values = [FormulaEvaluator(term, feature_names)(features)[0] for term in self.evaluation.terms]
        return np.split(np.stack(values, axis=1), np.cumsum(list(map(len, traces)))[:-1])


def compute_term_scales(episodes: list[Floats], discount: float) -> NDArray[np.float64]:
    """Return how much each term adds to a value function at weight 1, from its values [steps, terms].

    That is the root mean square of its discounted return, and at least its largest value: without that
    bound, the rarer an event, the larger its weight would be.
    """
    padded = np.zeros((max(map(len, episodes)), len(episodes), episodes[0].shape[1]))
    for index, values in enumerate(episodes):
        padded[: len(values), index] = np.where(np.isfinite(values), values, 0)
    peaks = np.abs(padded).max(axis=(0, 1))
    for step in reversed(range(len(padded) - 1)):
        padded[step] += discount * padded[step + 1]
    rms_returns = np.sqrt((padded**2).sum(axis=(0, 1)) / sum(map(len, episodes)))
    return np.asarray(np.maximum(rms_returns, peaks))
