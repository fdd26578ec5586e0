"""Trains the default learner on each Gymnasium environment's own reward, and prints its score.

    python scripts/experiments/check_defaults.py CartPole-v1 Pendulum-v1 --seeds 3
    python scripts/experiments/check_defaults.py Pendulum-v1 --steps 1e5 --set learner.discount=0.9

Each seed is one learner of the finals of a default search over many rewards, at that search's full budget.
"""

import argparse
import statistics

from evo.config.loading import parse_overrides
from evo.config.models import SearchConfig
from evo.execution.estimates.defaults import load_completed_config
from evo.formatting import format_labeled_rows
from workers.environments.interface import NO_OPPONENT
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.policy_evaluation import BaselineAgent, Evaluate
from workers.jobs.training import Train

OPPONENTS = (NO_OPPONENT,)


def load_default_config(env_id: str, steps: float | None, assignments: list[str]) -> SearchConfig:
    settings = {
        "environment": {"name": "gymnasium", "id": env_id},
        "learner": {"name": "ppo"} if assignments else None,
        "goals": {"score": {"fitness": "score", "standard": "reward"}},
        "space": {"weights": {"reward": {"low": 0, "high": 1}, "terminated": {"low": -1, "high": 1}}},
        "search": {"rungs": [steps]} if steps else None,
    }
    config, rows = load_completed_config(settings, parse_overrides(assignments))
    assert isinstance(config, SearchConfig)
    print("\n".join([env_id, *format_labeled_rows(rows)]), flush=True)
    return config


def print_scores(config: SearchConfig, seed_count: int) -> None:
    steps, scores = config.search.total_timesteps, []
    for seed in range(config.seed, config.seed + seed_count):
        evaluation = EvaluationConfig(OPPONENTS, config.finals.games, config.finals.game_steps, seed)
        random = Evaluate(config.environment, (BaselineAgent("random"),), evaluation).run({})
        output = Train(
            config.environment,
            config.learner,
            "reward",
            OPPONENTS,
            seed,
            steps,
            steps,
            evaluation,
            frozenset(),
        ).run({})
        if output.failure:
            raise SystemExit(f"seed {seed}: {output.failure}")
        scores.append(output.metrics[NO_OPPONENT]["score"])
        print(
            f"seed {seed}: score {scores[-1]:,.2f}, random {random.metrics[NO_OPPONENT]['score']:,.2f}, "
            f"{output.train_steps:,} steps, {output.cpu_seconds:.1f} CPU seconds",
            flush=True,
        )
    print(f"mean score {statistics.fmean(scores):,.2f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="+", metavar="ID")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=float, help="training steps, instead of the default budget")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a config override; the learner is ppo unless one sets learner.name",
    )
    arguments = parser.parse_args()
    for env_id in arguments.ids:
        print_scores(load_default_config(env_id, arguments.steps, arguments.set), arguments.seeds)


if __name__ == "__main__":
    main()
