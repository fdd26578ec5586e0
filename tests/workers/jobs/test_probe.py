import numpy as np
import pytest

from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.probe import Probe, compute_term_scales
from workers.pong.environment import Pong


def test_a_scale_is_the_rms_return_and_at_least_the_largest_value():
    # The returns of the first term are 1.5, 1 and 1. The second has 1.5, 3 and 0.
    episodes = [np.array([[1, 0, 0], [1, 3, np.inf]]), np.array([[1, 0, 0]])]
    assert compute_term_scales(episodes, 0.5) == pytest.approx([(4.25 / 3) ** 0.5, 3, 0])


def test_a_probe_measures_each_episode_and_scales_dense_terms_down():
    evaluation = EvaluationConfig(("robot",), 2, 400, seed=0, terms=("lost", "moved", "ball_x > 9"))
    metrics = Probe(Pong(), evaluation, action_repeat=4, discount=0.97).run({}).metrics
    assert list(metrics) == ["robot/0", "robot/1", "scales"]
    assert metrics["robot/1"]["term 0"] == metrics["robot/1"]["lost"] > 0
    # Two thirds of the actions move, over a horizon of 33 steps.
    assert list(metrics["scales"].values()) == pytest.approx([1, 22, 0], rel=0.2)
