"""Jobs on Gymnasium and PettingZoo environments, with the learner that a new run gets."""

from dataclasses import replace
from unittest.mock import Mock

import gymnasium
import numpy as np
import pytest

import evo
from evo.config.loading import load_new_config
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.feedback_training import TrainFromFeedback
from workers.jobs.interface import CHECKPOINT, RESTART_ARTIFACT
from workers.jobs.training import Train

TAXI = {"name": "gymnasium", "id": next(name for name in gymnasium.registry if name.startswith("Taxi"))}
STUDY = {"trainer": {"feedback": "reward"}, "learners": {"tamer": {}}}


def load_search(environment, opponents=("none",), learner=None):
    return load_new_config(
        {
            "environment": environment,
            "goals": {"best": {"fitness": "score", "opponents": list(opponents)}},
            "space": {"name": "fixed", "signals": ["reward"]},
            **({"learner": learner} if learner else {}),
        }
    )


def build_job(config, rollout_count, reward="reward + timestep"):
    learner = config.learner.model_copy(update={"n_steps": 4, "n_epochs": 1})
    opponents, steps = config.goals["best"].training_opponents, rollout_count * 4 * learner.seats
    evaluation = EvaluationConfig(opponents, 1, 5, 0)
    files = frozenset([CHECKPOINT])
    return Train(config.environment, learner, reward, opponents, 0, steps, 1_000, evaluation, files)


def test_three_agents_train_in_self_play_and_resume_exactly():
    config = load_search({"name": "pettingzoo", "id": "simple_spread_v4"}, ["self"])
    first_output, job = build_job(config, 1).run({}), build_job(config, 2)
    resumed_output, expected_output = job.run(first_output.files), job.run({})
    assert (first_output.train_steps, first_output.metrics["self"]["steps"]) == (4 * 18, 5)
    assert (resumed_output.files, resumed_output.metrics) == (expected_output.files, expected_output.metrics)


class Noisy(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)
    noise_scale, shared_rng = 0, np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.float32([self.noise_scale * self.shared_rng.random()]), 0, False, False, {}


@pytest.fixture
def noisy_environment(monkeypatch):
    monkeypatch.setitem(
        gymnasium.registry, "Noisy-v0", gymnasium.envs.registration.EnvSpec("Noisy-v0", Noisy)
    )
    return {"name": "gymnasium", "id": "Noisy-v0"}


def test_a_job_reports_a_replay_that_fails_after_the_random_play(noisy_environment, monkeypatch):
    config = load_search(noisy_environment)
    monkeypatch.setattr(Noisy, "noise_scale", 1)
    files = {}
    for rollout_count in (1, 2, 3):
        files = build_job(config, rollout_count).run(files).files
        assert (RESTART_ARTIFACT in files) == (rollout_count > 1)


def test_a_run_with_a_failed_replay_is_not_repeatable(noisy_environment, monkeypatch, tmp_path):
    config = load_search(noisy_environment | {"time_limit": 9}).model_dump(
        include={"environment", "goals", "space"}
    )
    monkeypatch.setattr(Noisy, "noise_scale", 1)
    config["learner"] = {"name": "ppo", "seats": 1, "n_steps": 4, "n_epochs": 1}
    config["search"] = {"seeds": 1, "rungs": [{"steps": 8, "games": 1}], "job_steps": 4}
    config["finals"] = {"games": 1, "checkpoints": 1}
    run = evo.run(config, out=tmp_path, serial=True, quiet=True)
    assert run.config.environment.describe().repeatable
    assert (run.status, run.summary()["repeatable"]) == ("finished", False)


def test_a_lack_of_memory_during_a_replay_is_raised(noisy_environment, monkeypatch):
    config = load_search(noisy_environment)
    files = build_job(config, 1).run({}).files
    monkeypatch.setattr(Noisy, "step", Mock(side_effect=[MemoryError]))
    with pytest.raises(MemoryError):
        build_job(config, 2).run(files)


def test_a_study_fails_if_a_replay_does(noisy_environment, monkeypatch):
    config = load_new_config(STUDY | {"environment": noisy_environment})
    monkeypatch.setattr(Noisy, "noise_scale", 1)
    learner = config.learners["tamer"]
    job = TrainFromFeedback(config.environment, "none", None, learner, config.trainer, 1, 0, 2, None)
    assert "cannot be restored" in replace(job, target_timesteps=4).run(job.run({}).files).failure


def test_learners_that_cannot_use_masks_get_the_environment_without_them():
    study = load_new_config(STUDY | {"environment": TAXI})
    searches = [load_search(TAXI, learner=name) for name in ("tamer", "rllib-ppo", "ppo")]
    sizes = [config.environment.describe().observation_size for config in (study, *searches)]
    assert sizes == [500, 500, 500, 506]
