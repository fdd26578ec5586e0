"""Measure the CPU time of every command, on a small input and on one ten times as large.

A search scales in training steps and evaluation episodes, and a study in trials. Jobs run with --serial.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile

SCALES = (1, 10)


def list_commands(scale):
    """Return the label and the arguments of each command, in dependency order."""
    search = (
        f"pong --serial --set search.max_train_steps={1_000_000 * scale} "
        "--set 'search.rungs=[{steps: 10_000, game_steps: 500}, {steps: 40_000, game_steps: 500}]' "
        f"--set finals.games={4 * scale} --set finals.game_steps=500 --set finals.max_seeds=5"
    )
    study = f"mountain-car --set study.trials={3 * scale} --set study.steps=300 --set study.games=2"
    win = "search --goal win --serial"
    return {
        "--help": "--help",
        "init": "init pong",
        "run, a config error": f"run {search} --set search.seeds=many",
        "run --dry-run": f"run {search} --dry-run",
        "run": f"run {search} --out search",
        "resume, finished": "resume search",
        "resume --storage-uri PATH, finished": "resume search --storage-uri store",
        "resume PATH --out, finished": "resume store --out restored",
        "show": "show search",
        "show PATH, a mirror": "show store",
        "show CANDIDATE": "show search win",
        "show --csv": "show search --csv",
        "compare": "compare search restored",
        "report": "report search",
        "tensorboard": "tensorboard search",
        "export": "export search win --out exported",
        "verify --games": f"verify {win} --games {5 * scale}",
        "analyze --cross-play": "analyze search --serial --cross-play",
        "analyze --ablate --seeds": f"analyze {win} --ablate --seeds {5 * scale}",
        "evaluate --reward --seeds": f"evaluate {win} --reward=hit --seeds {5 * scale}",
        "run, a study": f"run {study} --serial --out study",
        "show, a study": "show study",
        "report, a study": "report study",
    }


def measure_command(arguments, directory):
    """Run `evo ARGUMENTS` in `directory`, and return its CPU seconds."""
    start_seconds = sum(os.times()[2:4])
    command = [sys.executable, "-m", "evo", *shlex.split(arguments)]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if process.returncode != (2 if "=many" in arguments else 0):
        sys.exit(f"evo {arguments} exited with {process.returncode}:\n{process.stderr}")
    return sum(os.times()[2:4]) - start_seconds


def iterate_times(scale):
    with tempfile.TemporaryDirectory() as directory:
        for label, arguments in list_commands(scale).items():
            yield label, measure_command(arguments, directory)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as directory:
        # Fill the cache of compiled kernels.
        for label in ("run --dry-run", "run, a study"):
            measure_command(list_commands(1)[label], directory)
    print(f"{'':38}{'small':>8}{'x10':>8}")
    for (label, small), (_, large) in zip(*map(iterate_times, SCALES), strict=True):
        print(f"{label:38}{small:8.2f}{large:8.2f}", flush=True)


if __name__ == "__main__":
    main()
