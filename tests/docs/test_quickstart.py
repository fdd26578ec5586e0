from pathlib import Path

import evo
from evo.config.loading import load_new_config
from tests.docs.test_your_problem import BLOCK

PAGE = (Path(__file__).parents[2] / "docs" / "quickstart.md").read_text("utf-8")
FILES = {file: text for _, file, text in BLOCK.findall(PAGE) if file}


def test_the_custom_goal_finds_a_reward_that_penalizes_movement(tmp_path):
    (tmp_path / "calm.yaml").write_text(FILES["calm.yaml"])
    run = evo.run(tmp_path / "calm.yaml", out=tmp_path / "run", serial=True, quiet=True)
    (survivor,) = run.goals["calm"]["survivors"]
    assert "moved" in survivor["reward"]
    assert survivor["versus"]["idle"]["verdict"] == "better"


def test_the_gymnasium_example_is_valid(tmp_path):
    (tmp_path / "centered.yaml").write_text(FILES["centered.yaml"])
    assert load_new_config(tmp_path / "centered.yaml").learner.name == "ppo"
