import pytest

from evo.config.goals import Goal
from workers.pong.environment import Pong


@pytest.mark.parametrize(
    ("statistic", "maximized", "minimized"),
    [
        ("mean", 4, 4),
        ("median", 3, 3),
        ("interquartile-mean", 3, 3),
        ("worst", 1, 10),
        ("mean-minus-spread", 4 - 12.5**0.5, 4 + 12.5**0.5),
    ],
)
def test_seed_statistics_match_hand_computed_values(statistic, maximized, minimized):
    for direction, expected in [("maximize", maximized), ("minimize", minimized)]:
        goal = Goal(fitness="margin", statistic=statistic, direction=direction)
        assert goal.aggregate_seeds([10, 1, 2, 4, 3]) == pytest.approx(expected)


def test_fitness_is_averaged_over_its_own_opponents():
    goal = Goal(fitness="margin - 10*moves/steps", opponents=["robot", "tracker"], held_out=["self"])
    metrics = {
        "robot": {"margin": 20, "moves": 50, "steps": 100},
        "tracker": {"margin": 4, "moves": 10, "steps": 100},
        "self": {"margin": 0, "moves": 0, "steps": 100},
    }
    assert goal.compute_fitness(metrics) == (15 + 3) / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opponents": ["none"]}, "needs opponents"),
        ({"opponents": ["league"]}, 'unknown opponent "league"'),
        ({"held_out": ["robot"]}, "not held out"),
        ({"fitness": "hit"}, 'Did you mean "hits"'),
        ({"standard": "margin"}, 'unknown feature "margin"'),
    ],
)
def test_a_goal_is_validated_against_the_environment(settings, message):
    with pytest.raises(ValueError, match=message):
        Goal(**{"fitness": "margin", "opponents": ["robot"], **settings}).validate_names(Pong().describe())
