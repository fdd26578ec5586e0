import re
from pathlib import Path

from ruamel.yaml import YAML

from evo.config.loading import load_search_config
from tests.docs.test_your_problem import BLOCK
from workers.environments.interface import NO_OPPONENT
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.policy_evaluation import BaselineAgent, Evaluate
from workers.jobs.training import Train
from workers.learners.dqn.settings import DQN, NATURE_DEFAULTS

PAGE = (Path(__file__).parents[2] / "docs" / "pixels.md").read_text("utf-8")


def test_the_network_learns_catch_from_pixels(tmp_path):
    for _, file, text in BLOCK.findall(PAGE):
        if file:
            (tmp_path / file).write_text(text)
    config = load_search_config(tmp_path / "catch.yaml")
    steps, evaluation = (
        config.search.total_timesteps,
        EvaluationConfig((NO_OPPONENT,), episode_count=50, max_episode_steps=8, seed=0),
    )
    training_job = Train(
        config.environment,
        config.learner,
        "reward - gap",
        (NO_OPPONENT,),
        0,
        steps,
        steps,
        evaluation,
        frozenset(),
    )
    random_baseline = Evaluate(config.environment, (BaselineAgent("random"),), evaluation)
    assert random_baseline.run({}).metrics[NO_OPPONENT]["score"] < 0.3
    assert training_job.run({}).metrics[NO_OPPONENT]["score"] > 0.7


def test_the_page_gives_the_real_defaults():
    rows = re.findall(r"\| `(\w+)` \| `([^`]+)`", PAGE)
    documented = {key: YAML(typ="safe").load(text) for key, text in rows}
    assert documented == DQN(network="nature").model_dump(mode="json", include=set(NATURE_DEFAULTS))
