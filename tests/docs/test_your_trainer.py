"""The Stable-Baselines3 example, at a tiny budget."""

import re
from pathlib import Path

import pytest

from evo.config.loading import load_new_config
from evo.search.training_runs import TrainingRunKey, TrainingSegment
from evo.search.trial import SEARCH_STAGE
from evo.spaces.candidate import CandidateSpec

PAGE = Path(__file__).parents[2] / "docs" / "your-trainer.md"
FILES = dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL))

SUBPROCESS_TRAINER = """
import gymnasium
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def train_in_subprocess(make_env, *, hyperparameters, total_timesteps, seed):
    env = VecNormalize(make_vec_env(make_env, seed=seed, wrapper_class=Doubled, vec_env_cls=SubprocVecEnv))
    model = PPO("MlpPolicy", env, seed=seed, device="cpu", **hyperparameters).learn(total_timesteps)
    assert env.get_original_reward() == [6]
    env.close()
    return lambda observation: model.predict(env.normalize_obs(observation), deterministic=True)[0]
"""


@pytest.fixture
def run_job(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text + SUBPROCESS_TRAINER * name.endswith(".py"))

    def run(reward, **overrides):
        config = load_new_config(tmp_path / "search.yaml", overrides)
        training_run = TrainingRunKey(SEARCH_STAGE, CandidateSpec(reward), ("none",))
        evaluation = training_run.build_evaluation_config(config, 0, 2, 100)
        [job] = TrainingSegment(training_run, 512).build_jobs(config, 0, evaluation, frozenset())
        return job.spec.run({}).metrics["none"]

    return run


def test_the_example_is_repeatable_and_learns_from_the_candidate_reward(run_job):
    balancing = run_job("reward")
    assert run_job("reward") == balancing
    assert run_job("-reward")["steps"] < balancing["steps"]


def test_the_environment_works_in_a_subprocess_and_under_normalization(run_job):
    assert run_job("3*reward", **{"learner.train": "train_in_subprocess"})["steps"] >= 8
