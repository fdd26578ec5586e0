"""Searches whose learner is a plug-in's training function."""

import pickle
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from safetensors.numpy import load

import evo
from evo.config.loading import load_new_config
from evo.errors import InputError
from evo.execution.estimates.defaults import choose_defaults
from evo.search.workload import estimate_finals_workload, estimate_search_workload
from workers.environments.adapters.settings import Gymnasium
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.function_training import TrainWithFunction
from workers.jobs.policy_evaluation import BaselineAgent, Evaluate
from workers.jobs.recording import RECORDING_ARTIFACT, Recording
from workers.jobs.remote import run_job
from workers.learners.function.env import EnvFactory
from workers.learners.function.views import InvalidActionError, encode_action
from workers.pong.environment import Pong
from workers.provenance import get_versions

PLUGIN = '''\
import gymnasium
from gymnasium import spaces


def train(make_env, *, hyperparameters, total_timesteps, seed):
    """Always take the action with the best first reward."""
    env, rewards = make_env(), {}
    for action in hyperparameters["actions"]:
        env.reset(seed=seed)
        rewards[action] = env.step(action)[1]
    return lambda observation: max(rewards, key=rewards.get) + 0 * observation["count"]


class Dial(gymnasium.Env):
    observation_space = spaces.Dict(count=spaces.Discrete(9))
    action_space = spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"count": 0}, {}

    def step(self, action):
        return {"count": 1}, float(action), False, False, {"own": 1}
'''
SETTINGS = {
    "environment": {"name": "gymnasium", "make": "Dial", "time_limit": 2},
    "learner": {"name": "function", "train": "train", "hyperparameters": {"actions": [5, 6, 7]}},
    "goals": {"high": {"fitness": "score"}},
    "space": {"name": "fixed", "signals": ["reward + terminated", "-reward"]},
    "search": {"rungs": [{"steps": 10, "games": 1}, {"steps": 30, "games": 1}], "seeds": 1, "job_steps": 4},
    "finals": {"games": 1, "game_steps": 2},
}
PONG = {
    "environment": "pong",
    "space.signals": ["won"],
    "goals.high": {"fitness": "won", "opponents": ["tracker"]},
}


def make_settings(body=None):
    text = PLUGIN if body is None else PLUGIN.replace("    env, rewards", f"    {body}\n    env, rewards")
    return SETTINGS | {"plugin": {"file": "dial.py", "text": text}}


def build_job(body, overrides=None, reward="reward", opponents=("none",)):
    config, evaluation = (
        load_new_config(make_settings(body), overrides),
        EvaluationConfig(opponents, 3, 20, 0),
    )
    return TrainWithFunction(
        config.environment,
        config.plugin,
        config.learner,
        reward,
        opponents[:1],
        0,
        1,
        evaluation,
        frozenset(),
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return evo.run(make_settings(), out=tmp_path_factory.mktemp("function") / "run", serial=True, quiet=True)


def test_the_survivor_is_scored_on_the_environment_reward(run):
    [survivor] = run.goals["high"]["survivors"]
    assert (survivor["reward"], survivor["by_seed"]) == ("reward + terminated", [14] * 5)


def test_each_rung_is_one_job_from_scratch_as_estimated(run):
    steps = sorted(result.train_steps for result in run.results.values() if result.train_steps)
    # Two candidates, then the promoted one, then five seeds each of the survivor and the zero reward.
    assert steps == [10, 10] + [30] * 11
    config = run.load_executable_config()
    workloads = estimate_search_workload(config), estimate_finals_workload(config)
    assert sum(workload.steps for workload in workloads) == sum(steps)
    assert sum(workload.job_count for workload in workloads) == len(run.results)


def test_a_requested_learning_curve_retrains_for_each_point():
    config = load_new_config(make_settings(), {"finals.checkpoints": 3})
    assert estimate_finals_workload(config).steps == 10 * (10 + 20 + 30)


def test_an_interrupted_run_repeats_no_finished_job(run, tmp_path, submitted):
    lines = (run.path / "journal").read_text().splitlines(keepends=True)[:-4]
    (tmp_path / "journal").write_text("".join(lines))
    (tmp_path / "run.json").write_bytes((run.path / "run.json").read_bytes())
    (tmp_path / "blobs").symlink_to(run.path / "blobs")
    assert evo.resume(tmp_path, serial=True, quiet=True).goals == run.goals
    assert len(submitted) == 3


def test_ablation_works_without_weights(run):
    [ablation] = evo.analyze(run.path, serial=True, quiet=True)["ablation"]["high"]
    assert ablation["simplest"]["reward"] == "reward"


def test_verification_says_that_it_needs_stored_policies(tmp_path):
    overrides = PONG | {"search.rungs": [{"steps": 1, "games": 1, "game_steps": 1}]}
    settings = make_settings("return lambda observation: 0")
    evo.run(settings, out=tmp_path, overrides=overrides, serial=True, quiet=True)
    with pytest.raises(InputError, match="evo verify needs stored policies, but the learner is the function"):
        evo.verify(tmp_path, serial=True)
    with pytest.raises(InputError, match="--cross-play needs stored policies"):
        evo.analyze(tmp_path, cross_play=True, serial=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"learner.train": "trian"}, 'learner.train: dial.py: unknown function "trian"'),
        ({"learner.train": "Dial"}, r"Dial must accept \(make_env, \*, hyperparameters"),
        ({"search.inherit": 0.5}, "search.inherit: must be 0"),
        (PONG | {"goals.high.training": ["self"]}, "goals.high.training: .* cannot train against self"),
        (PONG | {"goals.high.training": ["league"]}, "cannot train against league"),
        (PONG | {"plugin": None}, "must come from a plug-in"),
    ],
)
def test_an_unsupported_config_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        load_new_config(make_settings(), overrides)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("1 / 0", "dial.py, line 7: ZeroDivisionError"),
        ("return None", "dial.py, line 5: train must return a function from an observation to an action"),
        (
            "return lambda _: 0",
            "dial.py, line 7: the policy's result 0 is not an action of Discrete(3, start=5)",
        ),
        ("return lambda _: (5, None)", "dial.py, line 7: the policy's result (5, None) is not an action"),
        ("make_env().step(5)", "dial.py, line 7: ResetNeeded"),
    ],
)
def test_an_error_names_the_line_of_the_plugin(body, expected):
    assert run_job(build_job(body), {}, get_versions()).cause.startswith(expected)


def test_a_reward_that_is_not_finite_fails_the_candidate():
    assert "stopped being finite" in build_job(None, reward="reward * 1e30 * 1e30").run({}).failure


def test_the_evaluation_episodes_are_those_of_any_learner(monkeypatch):
    monkeypatch.setattr("workers.jobs.function_training.EVAL_EPSILON", 0)
    monkeypatch.setitem(evo.search.finals.BASELINES, "idle", 1e-30)
    overrides = {"environment": {"name": "gymnasium", "id": "CartPole-v1", "metrics": {"drift": "x0"}}}
    job = build_job("return lambda observation: 0", overrides)
    assert (
        job.run({}).metrics
        == Evaluate(job.environment, (BaselineAgent("idle"),), job.evaluation).run({}).metrics
    )


def test_a_goal_may_have_several_training_opponents():
    config = load_new_config(make_settings(), PONG | {"goals.high.training": ["robot", "tracker"]})
    assert config.goals["high"].training_opponents == ("robot", "tracker")


def test_finals_record_an_episode_of_the_policy():
    overrides = {"environment": {"name": "gymnasium", "id": "CartPole-v1"}}
    job = replace(build_job("return lambda observation: 1", overrides), files=frozenset([RECORDING_ARTIFACT]))
    recording = Recording.from_arrays(load(job.run({}).files[RECORDING_ARTIFACT]))
    assert (recording.error, min(recording.frames)) == ("", 0)


def test_a_pong_policy_is_also_evaluated_against_itself():
    job = build_job("return lambda observation: 1", PONG, "won", ("tracker", "self"))
    assert [metrics["steps"] for metrics in job.run({}).metrics.values()] == [20, 20]


def test_the_env_has_its_own_spaces_and_the_reward_and_time_limit_of_the_run():
    factory = EnvFactory(load_new_config(make_settings()).environment, "10*reward + timestep", ["none"], 0)
    env = pickle.loads(pickle.dumps(factory))()
    assert env.action_space == spaces.Discrete(3, start=5)
    assert env.reset() == ({"count": 0}, {})
    *transition, info = env.step(7)
    assert (transition, info["own"], info["features"]["reward"]) == ([{"count": 1}, 71, False, False], 1, 7)
    env.reset()
    assert [env.step(5)[1:4] for _ in range(2)] == [(51, False, False), (52, False, True)]


def test_a_pettingzoo_agent_plays_the_training_opponent():
    from tests.evo.conftest import LEVERS

    env = EnvFactory(load_new_config(LEVERS).environment, "-reward", ["always_two"], 0)()
    env.reset()
    assert env.step(1)[1] == -12


@pytest.mark.filterwarnings("ignore:.*Box observation space m")
@pytest.mark.parametrize(
    ("environment", "reward", "opponents"),
    [(Gymnasium(id="CartPole-v1"), "reward", ["none"]), (Pong(), "won", ["tracker", "robot"])],
)
def test_the_env_passes_the_gymnasium_checker(environment, reward, opponents):
    env = EnvFactory(environment, reward, opponents, 0)()
    assert isinstance(env, gymnasium.Env)
    check_env(env, skip_render_check=True)


def test_unseeded_envs_differ_but_are_repeatable():
    first, second = (EnvFactory(Gymnasium(id="CartPole-v1"), "reward", ["none"], 0) for _ in range(2))
    observations = [factory().reset()[0].tolist() for factory in (first, first, second)]
    assert observations[0] == observations[2] != observations[1]


@pytest.mark.parametrize(
    ("space", "action", "expected", "invalid_action"),
    [
        (spaces.Discrete(3, start=-1), np.array([1]), 2, 0.5),
        (spaces.MultiDiscrete([[2, 3]], start=[[1, 1]]), [[2, 3]], [1, 2], [[3, 3]]),
        (spaces.MultiBinary(2), [True, False], [1, 0], [2, 0]),
        (spaces.Box(-1, 1, (2,)), [0.5, 7], [0.5, 1], [0, np.nan]),
    ],
)
def test_actions_are_encoded_or_rejected(space, action, expected, invalid_action):
    assert encode_action(space, action).tolist() == expected
    with pytest.raises(InvalidActionError):
        encode_action(space, invalid_action)


def test_the_suggested_override_reaches_the_hyperparameters():
    _, rows = choose_defaults(load_new_config(make_settings()), 10_000)
    assert rows["  to change"].endswith("--set learner.hyperparameters.KEY=VALUE")
    config = load_new_config(make_settings(), {"learner.hyperparameters.gamma": 0.5})
    assert config.learner.hyperparameters == {"actions": [5, 6, 7], "gamma": 0.5}


def test_the_env_and_the_policy_get_the_action_masks():
    assert EnvFactory(Gymnasium(id="CartPole-v1"), "reward", ["none"], 0)().action_masks().tolist() == [1, 1]
    text = f"""
import gymnasium
from gymnasium import spaces

def train(make_env, **options):
    assert make_env().action_masks().tolist() == [True, True, False]
    return lambda observation, action_masks: 5 + action_masks.nonzero()[0][-1]

{PLUGIN[PLUGIN.index("class Dial") :]}
    def __init__(self, render_mode=None):
        pass

    def action_masks(self):
        return [1, 1, 0]

    def render(self):
        return spaces.Box(0, 9, (4, 4, 3), "uint8").sample()
"""
    overrides = {"plugin": {"file": "masked.py", "text": text}}
    output = replace(build_job(None, overrides), files=frozenset([RECORDING_ARTIFACT])).run({})
    assert output.metrics["none"]["score"] == 12
    assert Recording.from_arrays(load(output.files[RECORDING_ARTIFACT])).error == ""
