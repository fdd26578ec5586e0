"""Measure the CPU time of `evo.Search`, on a small search and on one ten times as large.

The trainer is simulated, and takes no time. Several clients are separate `Search` objects that take turns.
"""

import argparse
import itertools
import random
import tempfile
import time

import evo

SCALES = (1, 10)
CLIENT_COUNTS = (1, 4)
CONFIG = {
    "environment": {"name": "external", "features": ["progress", "fuel", "crashed"], "metrics": ["distance"]},
    "goals": {"far": {"fitness": "distance", "standard": "progress"}},
    "space": {"weights": {name: {"low": -1, "high": 1} for name in ("progress", "fuel", "crashed")}},
    "search": {"rungs": [10_000, 40_000]},
}


def simulate_trial(trial):
    quality = trial.weights["progress"] - abs(trial.weights["fuel"] + 0.3) - 0.2 * trial.weights["crashed"]
    return {"distance": trial.steps / 400 * quality + random.Random(trial.id).gauss()}


def measure_search(scale, client_count):
    """Return the number of trials, the milliseconds of one `ask` and `tell`, and those of `Search.open`."""
    with tempfile.TemporaryDirectory() as directory:
        evo.Search(CONFIG, out=directory, overrides={"search.max_train_steps": 3_000_000 * scale})
        clients = itertools.cycle([evo.Search.open(directory) for _ in range(client_count)])
        start_seconds, trial_count = time.process_time(), 0
        while trial := (client := next(clients)).ask():
            client.tell(trial, simulate_trial(trial))
            trial_count += 1
        stop_seconds = time.process_time()
        evo.Search.open(directory)
        open_seconds = time.process_time() - stop_seconds
    return trial_count, 1000 * (stop_seconds - start_seconds) / trial_count, 1000 * open_seconds


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    # Warm up, so that lazy imports are not timed.
    measure_search(1, 1)
    print(f"{'clients':>8}{'trials':>8}{'ms a trial':>12}{'ms to open':>12}")
    for client_count, scale in itertools.product(CLIENT_COUNTS, SCALES):
        trial_count, trial_ms, open_ms = measure_search(scale, client_count)
        print(f"{client_count:8}{trial_count:8}{trial_ms:12.1f}{open_ms:12.0f}", flush=True)


if __name__ == "__main__":
    main()
