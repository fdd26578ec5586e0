"""Time evo's PPO on the Pong simulator against a PPO compiled with JAX, interleaved on one core.

    python -m scripts.benchmarks.ppo

Rates are training steps per CPU second, through `evo run`. Needs Linux and the `peers` extra.
"""

import argparse
import sys
from functools import partial

from scripts.benchmarks.measurement import (
    compute_rate,
    measure_medians,
    measure_peer_rate,
    run_training_jobs,
    use_one_core,
)
from scripts.benchmarks.peers.workload import ROLLOUT_STEPS, PPOWorkload

WORKLOADS = {
    "10 epochs of 64": PPOWorkload(n_epochs=10, batch=64),
    "4 epochs of 256": PPOWorkload(n_epochs=4, batch=256),
}
NUM_ENVS = 128
ROLLOUTS_PER_TRAINING_RUN = 25


def get_overrides(workload):
    learner = {"name": "ppo", "seats": NUM_ENVS, "n_steps": ROLLOUT_STEPS // NUM_ENVS, "ent_coef": 0.01}
    rung = {"steps": ROLLOUTS_PER_TRAINING_RUN * ROLLOUT_STEPS, "games": 1, "game_steps": 200}
    return {"learner": learner | workload._asdict(), "search.rungs": [rung]}


def measure_evo_rate(workload):
    return compute_rate(run_training_jobs(get_overrides(workload)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3, help="the number of measurements per median")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has JAX and optax")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {options.rounds}")

    print(f"Training steps per CPU second, median of {options.rounds}")
    print(f"{'':20}{'evo':>12}{'JAX':>12}{'ratio':>8}", flush=True)
    with use_one_core():
        for name, workload in WORKLOADS.items():
            measurements = {
                "evo": partial(measure_evo_rate, workload),
                "JAX": partial(measure_peer_rate, "jax_ppo", workload, interpreter=options.peer_python),
            }
            evo_rate, jax_rate = measure_medians(measurements, options.rounds).values()
            print(f"{name:20}{evo_rate:12,.0f}{jax_rate:12,.0f}{evo_rate / jax_rate:8.2f}", flush=True)


if __name__ == "__main__":
    main()
