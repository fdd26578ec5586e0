"""The features of Bowling that simulated teachers read."""

import pytest

from workers.tasks.bowling import THROW, UP, WAIT, Bowling


@pytest.fixture(scope="module")
def env():
    return Bowling()


def test_stall_is_reported_every_60_steps_of_aiming(env):
    env.reset(seed=0)
    assert [step for step in range(1, 131) if env.step(WAIT)[-1]["stalled"]] == [60, 120]


def test_each_ball_has_one_outcome(env):
    def list_outcomes(select_action):
        env.reset(seed=0)
        infos = [env.step(select_action())[-1] for _ in range(230)]
        assert not any(info["stalled"] for info in infos)
        return [info["pins_down"] for info in infos if info["ball_passed"]]

    assert list_outcomes(lambda: THROW) == [0, 0]
    advised_outcomes = list_outcomes(lambda: (*env.get_advised_actions(), WAIT)[0])
    assert len(advised_outcomes) == 2
    assert min(advised_outcomes) >= 9


@pytest.mark.parametrize("height", [9, 12, 17])
def test_pins_down_agrees_with_the_score_of_an_open_frame(env, height):
    env.reset(seed=0)
    # The first ball rolls straight, and the second runs along the bottom edge.
    steps = [env.step(action) for action in [UP] * (height - 1) + [THROW] * 230]
    first, second = [info["pins_down"] for *_, info in steps if info["ball_passed"]]
    assert 0 < first == second == sum(reward for _, reward, *_ in steps)
