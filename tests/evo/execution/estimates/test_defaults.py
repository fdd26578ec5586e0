import pytest

import evo
from evo.config.finals import FinalsSettings
from evo.config.loading import load_new_config, load_search_config
from evo.config.search import SearchSettings
from evo.execution.estimates import defaults
from evo.execution.estimates.budget import TARGET_CPU_SECONDS, estimate_training_seconds
from evo.execution.estimates.defaults import choose_defaults, load_completed_config
from workers.learners.dqn.settings import DQN

CART_POLE = {
    "environment": {"name": "gymnasium", "id": "CartPole-v1"},
    "goals": {"balance": {"fitness": "score", "standard": "reward"}},
    "space": {"weights": {"reward": {"low": 0, "high": 1}, "abs(x2)": {"low": -1, "high": 0}}},
}


def complete_cart_pole(steps_per_second, **sections):
    return choose_defaults(load_new_config(CART_POLE | sections), steps_per_second)


@pytest.mark.parametrize(
    ("steps_per_second", "expected_steps", "expected_size"),
    [
        (1_000_000, [500_000, 1_000_000], (24, 94, 1)),
        (16_000, [200_000, 400_000], (10, 20, 1)),
    ],
)
def test_the_search_fits_the_cpu_budget(steps_per_second, expected_steps, expected_size):
    config, rows = complete_cart_pole(steps_per_second)
    assert [rung.steps for rung in config.search.rungs] == expected_steps
    assert (config.search.population, config.search.mutations, config.search.seeds) == expected_size
    assert estimate_training_seconds(config, steps_per_second) <= TARGET_CPU_SECONDS
    assert "  long run" not in rows


def test_a_slow_environment_keeps_the_minimum_steps_and_reports_its_duration():
    assert [rung.steps for rung in complete_cart_pole(8_000).config.search.rungs] == [150_000, 300_000]
    config, rows = complete_cart_pole(1_000)
    # 15 finals, 22 candidates, 10 promotions and 4 refinements: 35 times 300,000 steps of 1.009 ms.
    assert config.search.total_timesteps == 300_000
    assert "177 CPU minutes" in rows["  long run"]


def test_similar_speeds_give_the_same_config():
    assert complete_cart_pole(12_100) == complete_cart_pole(23_900)


def test_speed_does_not_affect_the_learner_of_a_given_budget():
    slow, fast = (complete_cart_pole(speed, search={"rungs": [20_000]}).config for speed in (100, 100_000))
    assert slow.learner == fast.learner
    assert (fast.learner.name, fast.learner.seats, fast.learner.n_steps) == ("ppo", 16, 16)


def test_given_keys_override_the_chosen_ones_individually():
    config, _ = complete_cart_pole(
        16_000,
        learner={"name": "ppo", "seats": 4, "norm_reward": False},
        search={"seeds": 5, "rungs": [{"steps": 1_000, "game_steps": 50}, {"steps": 300_000, "games": 3}]},
        finals={"games": 7},
    )
    learner = config.learner
    assert (learner.seats, learner.n_steps, learner.norm_obs, learner.norm_reward) == (4, 512, True, False)
    assert [(rung.games, rung.game_steps) for rung in config.search.rungs] == [(8, 50), (3, 500)]
    assert (config.search.seeds, config.finals.games, config.finals.game_steps) == (5, 7, 500)


@pytest.mark.parametrize(
    ("section", "expected_name"),
    [(None, "ppo"), ({}, "ppo"), ({"ent_coef": 0.1}, "ppo"), ({"seats": 4}, "dqn"), ("dqn", "dqn")],
)
def test_the_learner_of_a_section(section, expected_name):
    learner = complete_cart_pole(16_000, learner=section).config.learner
    assert (learner.name, learner.norm_obs, learner.norm_reward) == (expected_name, True, True)


def test_an_override_of_one_rung_applies_to_the_chosen_rungs(monkeypatch):
    monkeypatch.setattr(defaults, "measure_env_speed", lambda _: 16_000)
    config, _ = load_completed_config(CART_POLE, {"search.rungs.0.games": 3})
    assert [(rung.steps, rung.games) for rung in config.search.rungs] == [(200_000, 3), (400_000, 32)]


def test_pong_keeps_the_class_defaults():
    pong = {
        "goals": {"win": {"fitness": "margin", "opponents": ["robot"]}},
        "space": {"weights": {"won": [1]}},
    }
    config, rows = load_completed_config(pong)
    assert (config.learner, config.search, config.finals) == (DQN(), SearchSettings(), FinalsSettings())
    assert not rows


def test_a_run_prints_and_stores_its_choice(tmp_path, capsys):
    settings = CART_POLE | {
        "space": {"name": "fixed", "signals": ["reward"]},
        "search": {"rungs": [256], "seeds": 1},
        "finals": {"games": 1, "checkpoints": 1},
    }
    run = evo.run(settings, out=tmp_path / "run", serial=True)
    assert "{name: ppo, seats: 16, n_steps: 16," in capsys.readouterr().err
    assert run.config.model_dump() == load_completed_config(settings).config.model_dump()
    assert load_search_config(run.config.model_dump(mode="json")).finals.game_steps == 500


def test_the_number_of_envs_is_a_multiple_of_the_agents_that_share_a_policy():
    settings = {
        "environment": {"name": "pettingzoo", "id": "simple_spread_v4"},
        "goals": {"cover": {"fitness": "score", "opponents": ["self"]}},
        "space": {"name": "fixed", "signals": ["reward"]},
    }
    assert load_completed_config(settings).config.learner.seats == 18


def test_a_section_without_a_name_is_ppo_if_the_actions_are_continuous():
    pendulum = {"environment": {"name": "gymnasium", "id": "Pendulum-v1"}, "learner": {"seats": 4}}
    assert load_new_config(CART_POLE | pendulum).learner.name == "ppo"
