"""Time evo's PPO on Gymnasium environments against Stable-Baselines3 and SBX, interleaved on one core.

    python -m scripts.benchmarks.ppo_gymnasium [ENV_ID...]

Rates are training steps per CPU second; evo's are through `evo run`. Needs Linux and the `peers`, `box2d` and
`mujoco` extras.
"""

import argparse
import json
import sys
from functools import partial

from scripts.benchmarks.measurement import (
    compute_rate,
    measure_medians,
    measure_script_rate,
    run_training_jobs,
    use_one_core,
)
from scripts.benchmarks.peers.workload import ROLLOUT_STEPS
from scripts.benchmarks.ppo import WORKLOADS

ENV_IDS = ("Pendulum-v1", "LunarLander-v3", "Hopper-v5")
PEER_LIBRARIES = {"SB3": "stable_baselines3", "SBX": "sbx", "bare": "bare"}
NUM_ENVS = 16
# A job's time includes the construction of its envs, which the peers' time excludes.
ROLLOUTS_PER_TRAINING_RUN = 10


def measure_evo_rate(env_id, workload):
    evaluation = {"games": 1, "game_steps": 1}
    overrides = {
        "environment": {"name": "gymnasium", "id": env_id},
        "goals": {"score": {"fitness": "score"}},
        "space": {"name": "fixed", "signals": ["reward"]},
        "learner": {"name": "ppo", "seats": NUM_ENVS, "n_steps": ROLLOUT_STEPS // NUM_ENVS}
        | workload._asdict(),
        "search": {"seeds": 1, "rungs": [{"steps": ROLLOUTS_PER_TRAINING_RUN * ROLLOUT_STEPS, **evaluation}]},
        "finals": {"checkpoints": 1, "baselines": [], "max_seeds": 5, **evaluation},
    }
    return compute_rate(run_training_jobs(overrides))


def measure_gymnasium_peer_rate(library, env_id, workload, interpreter):
    module, fields = "scripts.benchmarks.peers.gymnasium_ppo", json.dumps(workload._asdict())
    return measure_script_rate("-m", module, library, env_id, fields, interpreter=interpreter)


def print_comparison(env_id, workload_name, options):
    workload = WORKLOADS[workload_name]
    measurements = {"evo": partial(measure_evo_rate, env_id, workload)} | {
        name: partial(measure_gymnasium_peer_rate, library, env_id, workload, options.peer_python)
        for name, library in PEER_LIBRARIES.items()
    }
    rates = measure_medians(measurements, options.rounds)
    peer_ratio, bare_fraction = rates["evo"] / max(rates["SB3"], rates["SBX"]), rates["evo"] / rates["bare"]
    cells = "".join(f"{rate:9,.0f}" for rate in rates.values())
    print(f"{env_id:18}{workload_name:18}{cells}{peer_ratio:12.2f}{bare_fraction:12.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("env_ids", nargs="*", default=ENV_IDS, metavar="ENV_ID")
    parser.add_argument("--rounds", type=int, default=1, help="the number of measurements per median")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has SB3 and SBX")
    options = parser.parse_args()

    names = "".join(f"{name:>9}" for name in ("evo", *PEER_LIBRARIES))
    print(f"{'':36}{names}{'evo / peer':>12}{'evo / bare':>12}", flush=True)
    with use_one_core():
        for env_id in options.env_ids:
            for workload_name in WORKLOADS:
                print_comparison(env_id, workload_name, options)


if __name__ == "__main__":
    main()
