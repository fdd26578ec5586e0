"""Time `evo run benchmark` against DQNs in JAX, torch, Stable-Baselines3 and RLlib, interleaved on one core.

    python -m scripts.benchmarks.dqn             the reference workload, against every peer
    python -m scripts.benchmarks.dqn --shapes    other networks and batches against JAX, and other rewards

Rates are training steps per CPU second. Needs Linux and the `peers` extra.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from llvmlite.binding import get_host_cpu_features

from evo.config.loading import load_search_config
from scripts.benchmarks.measurement import (
    compute_rate,
    measure_medians,
    measure_peer_rate,
    measure_script_rate,
    run_training_jobs,
    use_one_core,
)
from scripts.benchmarks.peers.workload import DQNWorkload

PEERS = {"JAX": "jax_dqn", "torch": "torch_dqn", "Stable-Baselines3": "sb3_dqn", "RLlib": "rllib_dqn"}
SHAPES = {
    "width 32": DQNWorkload(hidden=(32, 32)),
    "width 100": DQNWorkload(hidden=(100, 100)),
    "width 256": DQNWorkload(hidden=(256, 256)),
    "three hidden layers": DQNWorkload(hidden=(64, 64, 64)),
    "batch 32": DQNWorkload(batch=32),
    "batch 1,024": DQNWorkload(batch=1024),
    "double Q": DQNWorkload(double=True),
}
FREE_TERM_COUNT = 20


def measure_evo_rate(workload, overrides=None, variables=None):
    return compute_rate(run_training_jobs(get_overrides(workload) | (overrides or {}), variables))


def get_overrides(workload):
    return {f"learner.{name}": value for name, value in workload._asdict().items()}


def get_budget_overrides(workload):
    """Shorten the preset to a few seconds: a third of its steps, or fewer for a more costly workload."""
    steps = min(
        300_000, round(900_000 * DQNWorkload().count_flops_per_step() / workload.count_flops_per_step())
    )
    return {"search.rungs": [{"steps": steps, "games": 1, "game_steps": 200}]}


def get_avx2_variables():
    """Return variables that restrict Numba, NumPy and XLA to AVX2. JAX's YNNPACK products ignore them."""
    features = get_host_cpu_features()
    features.update({name: False for name in features if name.startswith(("avx512", "avx10", "evex512"))})
    return {
        "NUMBA_CPU_FEATURES": features.flatten(),
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    }


def sample_free_reward():
    """Return the first reward with FREE_TERM_COUNT terms on a random walk in the space of `pong-free`."""
    space, rng = load_search_config("pong-free", {"space.terms": FREE_TERM_COUNT}).space, Random(0)
    reward = space.sample(rng)
    while len(reward.terms) < FREE_TERM_COUNT:
        reward = space.mutate(reward, rng)
    return str(reward)


def compare_peers(scripts, rounds):
    workload = DQNWorkload()
    measurements = {"evo": partial(measure_evo_rate, workload)} | {
        name: partial(measure_peer_rate, module, workload) for name, module in PEERS.items()
    }
    measurements |= {script.stem: partial(measure_script_rate, script.resolve()) for script in scripts}
    rates = measure_medians(
        measurements | {"sgemm": partial(measure_script_rate, "-m", "scripts.benchmarks.peers.sgemm")}, rounds
    )
    sgemm, flops_per_step = rates.pop("sgemm"), workload.count_flops_per_step()
    print(f"{'':20}{'rate':>12}{'evo ratio':>10}{'of sgemm':>10}")
    for name, rate in rates.items():
        print(f"{name:20}{rate:12,.0f}{rates['evo'] / rate:10.2f}{rate * flops_per_step / sgemm:10.1%}")
    print(f"sgemm runs at {sgemm / 1e9:.0f} GFLOP/s. A step counts as {flops_per_step:,.0f} operations.")


def compare_shapes(rounds):
    cases = {name: (workload, None) for name, workload in SHAPES.items()}
    if get_host_cpu_features().get("avx512f"):
        cases["AVX-512 off"] = (DQNWorkload(), get_avx2_variables())
    print(f"{'':20}{'evo':>12}{'JAX':>12}{'ratio':>8}")
    ratios = []
    for name, (workload, variables) in cases.items():
        measurements = {
            "evo": partial(measure_evo_rate, workload, get_budget_overrides(workload), variables),
            "JAX": partial(measure_peer_rate, PEERS["JAX"], workload, variables=variables),
        }
        evo_rate, jax_rate = measure_medians(measurements, rounds).values()
        ratios.append(evo_rate / jax_rate)
        print(f"{name:20}{evo_rate:12,.0f}{jax_rate:12,.0f}{ratios[-1]:8.2f}", flush=True)
    print(f"{'geometric mean':44}{statistics.geometric_mean(ratios):8.2f}")


def compare_training_setups(rounds):
    """The zero-reward baseline evaluates no formula, so also show the rate of the candidate's jobs alone."""
    cases = {
        "reference": {},
        "self-play": {"goals.win.opponents": ["self"]},
        f"{FREE_TERM_COUNT} free terms": {"space.signals": [sample_free_reward()]},
    }
    runs = [
        [measure_total_and_candidate_rates(overrides) for overrides in cases.values()] for _ in range(rounds)
    ]
    rates = np.median(runs, axis=0)
    print(f"{'':20}{'evo':>12}{'ratio':>8}{'candidate':>14}{'ratio':>8}")
    for name, (total_rate, candidate_rate), fractions in zip(cases, rates, rates / rates[0], strict=True):
        print(f"{name:20}{total_rate:12,.0f}{fractions[0]:8.0%}{candidate_rate:14,.0f}{fractions[1]:8.0%}")


def measure_total_and_candidate_rates(overrides):
    jobs = run_training_jobs(get_overrides(DQNWorkload()) | overrides)
    # A job's key is its stage, then its reward's digest.
    (digest,) = {job.key.split("/")[1] for job in jobs if job.key.startswith("search/")}
    return compute_rate(jobs), compute_rate([job for job in jobs if digest in job.key])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", nargs="*", type=Path, help="more scripts whose last word is their rate")
    parser.add_argument("--shapes", action="store_true", help="time workloads other than the reference")
    parser.add_argument("--rounds", type=int, default=3, help="the number of measurements per median")
    options = parser.parse_args()
    if options.rounds < 1 or (options.shapes and options.peers):
        parser.error("--rounds must be at least 1, and --shapes takes no more peers")

    print(f"Training steps per CPU second, median of {options.rounds}", flush=True)
    with use_one_core():
        if options.shapes:
            compare_shapes(options.rounds)
            compare_training_setups(options.rounds)
        else:
            compare_peers(options.peers, options.rounds)


if __name__ == "__main__":
    main()
