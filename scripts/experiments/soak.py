"""Kill workers, nodes and the driver at random, and check that every run still equals a fault-free one.

python -m scripts.experiments.soak [--kills 200] [--seed 0]
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

import psutil

import evo
from evo.storage.journal import read_journal
from evo.storage.records import CompletionRecord
from evo.storage.run_directory import RunDirectory
from scripts.local_cluster import LocalCluster, list_busy_workers, start_local_cluster, wait_until

NODE_COUNT = 2
KILL_TARGETS = ["worker"] * 7 + ["driver"] * 2 + ["node"]
MAX_PAUSE_SECONDS = 0.3
OVERRIDES = {
    "search.population": 4,
    "search.mutations": 4,
    "search.job_steps": 15_000,
    "search.rungs": [{"steps": steps, "games": 2, "game_steps": 200} for steps in (10_000, 30_000)],
    "finals": {"games": 2, "game_steps": 200, "checkpoints": 1, "max_seeds": 5},
    "resources.attempts": 100,
}
"""Overrides of the smoke preset. Jobs are short and chained, so that kills hit every phase of a job."""

DRIVER_SCRIPT = """
from evo import cli
from evo.execution import checkpoint_saver
checkpoint_saver.MAX_UNSAVED_SECONDS = 0.05
cli.main()
"""
"""The `evo` command, with a threshold at which some checkpoints of these short jobs are saved."""


def read_outcome(path: Path) -> dict[str, Any]:
    """Return what must not depend on timing or faults: every decision, metric and file of the run."""
    state = RunDirectory(path).read_state()
    return {
        "finished": state.is_finished,
        "decisions": state.decisions,
        "results": {key: (r.metrics, r.files, r.failure) for key, r in state.results.items()},
        "blobs": sorted(blob.name for blob in path.glob("blobs/*")),
    }


def list_recorded_keys(path: Path) -> list[str]:
    """Return the key of each result in the journal. A duplicate means that the job was repeated."""
    records = read_journal(RunDirectory(path).journal)
    return [record.result.key for record in records if isinstance(record, CompletionRecord)]


class Soak:
    def __init__(self, cluster: LocalCluster, reference_path: Path, random: Random) -> None:
        self.kill_counts: Counter[str] = Counter()
        self.run_count = 0
        self._cluster, self._reference_path, self._random = cluster, reference_path, random
        self._nodes = [cluster.add_node() for _ in range(NODE_COUNT)]
        self._start_run()

    def inject_kill(self, target: str) -> None:
        """Kill one `target` during a run, starting another run if this one ends first."""
        while not self._kill(target):
            self.finish_run()
            self._start_run()
        self.kill_counts[target] += 1

    def finish_run(self) -> None:
        wait_until(self._has_ended)
        if self._driver.returncode:
            raise SystemExit(f"The driver failed:\n{self._log.read_text()[-3000:]}")
        if read_outcome(self._path) != read_outcome(self._reference_path):
            raise SystemExit(f"Run {self.run_count} differs from the fault-free run.")
        if sorted(list_recorded_keys(self._path)) != sorted(list_recorded_keys(self._reference_path)):
            raise SystemExit(f"Run {self.run_count} repeated a recorded job.")

    def stop_driver(self) -> None:
        self._driver.kill()
        self._driver.wait()

    def _kill(self, target: str) -> bool:
        # Half of the kills wait for progress, and the rest may hit the recovery from the previous one.
        expected_count = len(list_recorded_keys(self._path)) + self._random.choice([0, 1])
        wait_until(lambda: self._has_ended() or len(list_recorded_keys(self._path)) >= expected_count)
        time.sleep(self._random.uniform(0, MAX_PAUSE_SECONDS))
        if target == "worker":
            return self._kill_worker()
        if self._has_ended():
            return False
        if target == "node":
            self._nodes.pop(self._random.randrange(NODE_COUNT)).kill()
            self._nodes.append(self._cluster.add_node())
        else:
            self.stop_driver()
            self._start_driver()
        return True

    def _kill_worker(self) -> bool:
        while True:
            wait_until(lambda: self._has_ended() or self._list_workers())
            if self._has_ended():
                return False
            # Its job may end first.
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                self._random.choice(self._list_workers()).kill()
                return True

    def _list_workers(self) -> list[psutil.Process]:
        return [worker for node in self._nodes for worker in list_busy_workers(node.pid)]

    def _has_ended(self) -> bool:
        return self._driver.poll() is not None

    def _start_run(self) -> None:
        self.run_count += 1
        self._path = self._reference_path.with_name(f"run-{self.run_count}")
        self._log = self._path.with_suffix(".log")
        self._start_driver()

    def _start_driver(self) -> None:
        is_started = (self._path / "run.json").exists()
        command = (
            ["resume"] if is_started else ["run", str(self._reference_path.with_name("config.yaml")), "--out"]
        )
        with self._log.open("ab") as log:
            self._driver = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    DRIVER_SCRIPT,
                    *command,
                    self._path,
                    "--address",
                    self._cluster.address,
                ],
                stdout=log,
                stderr=log,
                env={**os.environ, **self._cluster.environment},
            )


def run_soak(cluster: LocalCluster, directory: Path, targets: list[str], seed: int) -> Soak:
    reference = evo.run("smoke", out=directory / "reference", overrides=OVERRIDES, serial=True, quiet=True)
    # JSON is also YAML.
    (directory / "config.yaml").write_text(reference.config.model_dump_json())
    soak = Soak(cluster, reference.path, Random(seed))
    try:
        for target in targets:
            soak.inject_kill(target)
            print(f"run {soak.run_count}: {dict(soak.kill_counts)}", file=sys.stderr)
        soak.finish_run()
    finally:
        soak.stop_driver()
    return soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    targets = Random(options.seed).choices(KILL_TARGETS, k=options.kills)
    with tempfile.TemporaryDirectory() as directory, start_local_cluster() as cluster:
        soak = run_soak(cluster, Path(directory), targets, options.seed)
    kills = ", ".join(f"{count} of a {target}" for target, count in soak.kill_counts.most_common())
    print(f"{soak.kill_counts.total()} kills ({kills}) in {soak.run_count} runs.")
    print("Each run equals the fault-free one.")


if __name__ == "__main__":
    main()
