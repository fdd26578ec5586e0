import time
from typing import Literal

import numpy as np
import pytest

from evo.config.loading import load_search_config
from evo.execution.estimates import search as estimates
from evo.execution.estimates.search import estimate_search_duration, estimate_search_resources
from evo.execution.estimates.throughput import Throughput, measure_throughput
from evo.execution.options import ExecutionOptions
from workers.environments.interface import CONTINUES, Description, Environment
from workers.learners.dqn.settings import DQN

START_SECONDS, STEP_SECONDS = 0.03, 0.002
ONE_CANDIDATE = {
    "goals": {"win": {"fitness": "margin", "opponents": ["robot"]}},
    "space": {"name": "fixed", "signals": ["won"]},
    "search": {"seeds": 1, "rungs": [{"steps": 1_000, "games": 2, "game_steps": 50}]},
    "finals": {"games": 3, "game_steps": 100, "checkpoints": 2},
}


def consume_cpu(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


class SlowEnvironment(Environment):
    name: Literal["slow"] = "slow"

    def describe(self):
        return Description(2, 2, 0, {"won": ""}, {"margin": "won"}, ["robot"])

    def open(self, opponents, seed):
        assert len(opponents) < 100, "a dry run must not start a whole batch of slow environments"
        return SlowVectorEnv(len(opponents))


class SlowVectorEnv:
    def __init__(self, num_envs):
        consume_cpu(START_SECONDS * num_envs)
        self.observations = np.zeros((2, num_envs), np.float32)

    def step(self, actions, features, step_types):
        consume_cpu(STEP_SECONDS * len(actions))
        step_types[:] = CONTINUES


def test_a_slow_environment_is_timed_on_a_small_batch():
    throughput = measure_throughput(
        load_search_config(ONE_CANDIDATE).model_copy(update={"environment": SlowEnvironment()})
    )
    assert (throughput.seconds_per_job, throughput.seconds_per_episode) == pytest.approx(
        (256 * START_SECONDS, START_SECONDS), rel=0.2
    )
    assert (throughput.seconds_per_train_step, throughput.seconds_per_eval_step) == pytest.approx(
        (STEP_SECONDS, STEP_SECONDS), rel=0.2
    )


def test_duration_matches_a_hand_computed_value(monkeypatch):
    monkeypatch.setattr(estimates, "measure_throughput", lambda *_: Throughput(100, 1, 10, 0.1, None))
    config = load_search_config(ONE_CANDIDATE)
    # Finals train the survivor and zero baseline in two jobs each, and run two fixed policies, on 5 seeds.
    search, finals = 100 + 1_000 + 2 * (10 + 5), 30 * 100 + 10 * 1_000 + 30 * 3 * (10 + 10)
    one_worker, many_workers = (
        estimate_search_duration(config, ExecutionOptions(workers, "head:6379")) for workers in (1, 500)
    )
    assert one_worker.cpu_seconds == many_workers.cpu_seconds == pytest.approx(search + finals, abs=2)
    assert one_worker.seconds == pytest.approx(search + finals, abs=10)
    assert many_workers.seconds == pytest.approx(2 * 1_000, abs=10)


def test_a_learner_that_cannot_start_here_leaves_a_lower_bound(monkeypatch):
    def start(*_, **__):
        raise RuntimeError("no GPU")

    monkeypatch.setattr(DQN, "start", start)
    time_row, reason_row = (
        estimate_search_duration(load_search_config(ONE_CANDIDATE), ExecutionOptions()).format_rows().values()
    )
    assert "at least" in time_row
    assert "no GPU" in reason_row


def test_the_real_rom_takes_more_memory_and_disk():
    simulator, atari = (
        estimate_search_resources(
            load_search_config("pong", {"environment.backend": name}), ExecutionOptions()
        )
        for name in ("twin", "atari")
    )
    assert atari.worker_memory - simulator.worker_memory > 100e6
    assert atari.peak_disk > simulator.peak_disk
