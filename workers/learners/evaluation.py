"""Policy evaluation: one episode in each env slot, with the statistics of every episode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.environments.interface import CONTINUES, TRUNCATED, Description, VectorEnv
from workers.formulas.evaluator import FormulaEvaluator
from workers.learners.interface import Policy
from workers.learners.rollout import RolloutCollector

TRACE_STEPS = 600
"""The maximum length of a trace."""


@dataclass(frozen=True)
class EvaluationResult:
    metrics: dict[str, NDArray[np.float64]]
    """Each metric's sum over each episode, [episode_count].

    `steps` is the episode length, and `capped` is 1 where `max_episode_steps` stopped the episode.
    An environment with a time limit also has `truncated`, which is 1 where that limit ended it.
    """
    traces: list[Floats]
    """The features [steps, feature_count] at the start of each episode in `trace_indices`."""


def evaluate_policy(
    policy: Policy,
    env: VectorEnv,
    description: Description,
    *,
    episode_count: int,
    max_episode_steps: int,
    rollout_length: int,
    trace_indices: Sequence[int] = (),
) -> EvaluationResult:
    """Run the first episode of the first `episode_count` slots of `env`, which must be newly opened.

    Any further slots, such as the second players in self-play, are stepped but not measured. Stepping stops
    after the rollout in which the last episode ends, so with `rollout_length=1` `policy` is not called beyond
    that episode. Longer rollouts are faster. Metrics are summed per rollout, so their rounding depends on it.
    """
    collector = RolloutCollector(env, description, rollout_length, record_observations=False)
    formulas = {
        name: FormulaEvaluator(text, description.features) for name, text in description.metrics.items()
    }
    metrics = {name: np.zeros(episode_count) for name in description.metric_names}
    # Without a time limit, TRUNCATED may be a regular end that learners bootstrap through, as in Pong.
    counts_truncations = description.time_limit is not None and "truncated" not in metrics
    if counts_truncations:
        metrics["truncated"] = np.zeros(episode_count)
    trace_parts: dict[int, list[Floats]] = {index: [] for index in trace_indices}
    is_running = np.ones(episode_count, np.bool_)

    for first_step in range(0, max_episode_steps, rollout_length):
        rollout = collector.collect_rollout(policy, min(rollout_length, max_episode_steps - first_step))
        features = np.ascontiguousarray(rollout.features[..., :episode_count])
        step_types = rollout.step_types[:, :episode_count]
        running_mask = np.logical_and.accumulate(np.vstack([is_running, step_types == CONTINUES]))
        in_episode, is_running = running_mask[:-1], running_mask[-1]
        for name, formula in formulas.items():
            metrics[name] += formula(features).sum(axis=0, where=in_episode, dtype=np.float64)
        metrics["steps"] += in_episode.sum(axis=0)
        if counts_truncations:
            metrics["truncated"] += (in_episode & (step_types == TRUNCATED)).sum(axis=0)
        if first_step < TRACE_STEPS:
            for index, parts in trace_parts.items():
                parts.append(features[in_episode[:, index], :, index])
        if not is_running.any():
            break

    metrics["capped"][:] = is_running
    return EvaluationResult(metrics, [np.concatenate(parts)[:TRACE_STEPS] for parts in trace_parts.values()])
