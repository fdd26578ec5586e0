"""Train evo's PPO with RL Baselines3 Zoo's settings and budgets, and print its score beside the Zoo's.

    python -m scripts.experiments.rl_zoo [ENV_ID...] [--seeds N]

The settings are those of the Zoo's `hyperparams/ppo.yml`. As in its `benchmark.md`, a score is the mean
return of the final deterministic policy. Needs the `box2d` and `mujoco` extras.
"""

import argparse
import math
import statistics
import time
from typing import Any, NamedTuple

from workers.environments.adapters.settings import Gymnasium
from workers.environments.interface import NO_OPPONENT
from workers.formulas.evaluator import FormulaEvaluator
from workers.jobs.evaluation import EvaluationConfig
from workers.learners.ppo.settings import PPO
from workers.seeds import derive_seed

CURVE_POINTS, CURVE_EPISODES = 10, 5
MAX_EPISODE_STEPS = 1_000
SB3_DEFAULTS = {
    "batch": 64,
    "n_epochs": 10,
    "learning_rate": 3e-4,
    "learning_rate_decay": 0,
    "ent_coef": 0,
    "norm_obs": False,
    "norm_reward": False,
}


class ZooEntry(NamedTuple):
    published_score: float
    total_timesteps: int
    evaluation_episodes: int
    settings: dict[str, Any]


# fmt: off
ZOO_ENTRIES = {
    "LunarLander-v3": ZooEntry(242, 1_000_000, 150, {
        "seats": 16, "n_steps": 1024, "n_epochs": 4, "discount": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01,
    }),
    "Pendulum-v1": ZooEntry(-172, 100_000, 750, {
        "seats": 4, "n_steps": 1024, "discount": 0.9, "gae_lambda": 0.95, "learning_rate": 1e-3,
        "use_sde": True, "sde_sample_freq": 4,
        "log_std_init": -math.log(2),  # SB3's 0, in units where the bounds of 2 are 1.
    }),
    "Hopper-v5": ZooEntry(2_410, 1_000_000, 150, {
        "seats": 1, "n_steps": 512, "batch": 32, "n_epochs": 5, "discount": 0.999, "gae_lambda": 0.99,
        "learning_rate": 9.80828e-05, "ent_coef": 0.00229519, "max_grad_norm": 0.7, "vf_coef": 0.835671,
        "hidden": (256, 256), "activation_fn": "relu", "ortho_init": False, "log_std_init": -2,
        "norm_obs": True, "norm_reward": True,
    }),
}
# fmt: on


def compute_score(environment, settings, weights, episode_count, seed):
    """Return the mean episode return of the policy's mode."""

    def build_policy(_, policy_seed):
        return settings.policy(
            environment.describe(), weights, seats=episode_count, randomness=0, seed=policy_seed
        )

    evaluation = EvaluationConfig((NO_OPPONENT,), episode_count, MAX_EPISODE_STEPS, seed)
    metrics, _ = evaluation.run_episodes(environment, build_policy)
    return metrics[NO_OPPONENT]["score"]


def train_and_evaluate(env_id, seed):
    """Print the learning curve, and return the final score."""
    entry, start_seconds = ZOO_ENTRIES[env_id], time.process_time()
    environment = Gymnasium(id=env_id, scale=False).with_space_info()
    settings, description = PPO(**SB3_DEFAULTS | entry.settings), environment.describe()
    learner = settings.start(
        description,
        environment.open([NO_OPPONENT] * settings.seats, derive_seed(seed, "games")),
        FormulaEvaluator("reward", description.features),
        horizon=entry.total_timesteps,
        seed=derive_seed(seed, "learner"),
    )
    for point in range(1, CURVE_POINTS + 1):
        learner.train(entry.total_timesteps * point // CURVE_POINTS)
        episode_count = entry.evaluation_episodes if point == CURVE_POINTS else CURVE_EPISODES
        score = compute_score(environment, settings, learner.weights(), episode_count, seed)
        print(
            f"{env_id}, seed {seed}, step {learner.steps:,}: {score:.0f} over {episode_count} episodes; "
            f"{time.process_time() - start_seconds:.0f} CPU s",
            flush=True,
        )
    return score


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("env_ids", nargs="*", default=list(ZOO_ENTRIES), metavar="ENV_ID")
    parser.add_argument("--seeds", type=int, default=3, help="the number of training seeds")
    options = parser.parse_args()
    for env_id in options.env_ids:
        scores = [train_and_evaluate(env_id, seed) for seed in range(options.seeds)]
        by_seed = ", ".join(f"{score:.0f}" for score in scores)
        print(
            f"{env_id}: mean {statistics.fmean(scores):.0f} (RL Zoo {ZOO_ENTRIES[env_id].published_score}); "
            f"by seed {by_seed}",
            flush=True,
        )


if __name__ == "__main__":
    main()
