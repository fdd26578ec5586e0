import gymnasium
import numpy as np
import pytest
from safetensors.numpy import load, save

from workers.environments.adapters.settings import Gymnasium, PettingZoo
from workers.environments.interface import CONTINUES, NO_OPPONENT, RESTARTED, SELF, TERMINATED, TRUNCATED
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import POLICY_ARTIFACT, Train
from workers.learners.dqn.settings import DQN
from workers.plugins import Plugin
from workers.settings import SettingError

PLUGIN = Plugin(
    file="envs.py",
    text="""
import random

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv


class Line(gymnasium.Env):
    # It walks from 0 to 3, and writes every observation into one array.
    observation_space = Box(np.float32([-10, -np.inf]), np.float32([30, np.inf]))
    action_space = Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        self.position = np.float32([0, 7])
        return self.position, {}

    def step(self, action):
        self.position[0] += action
        return self.position, 0.5 * action, self.position[0] == 3, False, {"fuel": 9}


class Nested(Line):
    observation_space = Dict(room=Discrete(3, start=5), position=Line.observation_space)

    def reset(self, **options):
        return {"room": 6, "position": super().reset()[0]}, {}


class Noisy(Line):
    def step(self, action):
        return self.position, random.random(), False, False, {}


def stride(step):
    return step.next_observation[0] - step.observation[0]


def encode_step(step):
    return step.info["fuel"] + 100 * step.action + 1000 * step.terminated + 10_000 * step.truncated


class MultiAgent(ParallelEnv):
    # Each agent terminates at its own step and observes its index and the time. The reward sums the actions.
    def __init__(self, lifetimes, action_counts=None):
        self.lifetimes = {f"p{index}": lifetime for index, lifetime in enumerate(lifetimes)}
        self.possible_agents = list(self.lifetimes)
        self.action_counts = dict(zip(self.lifetimes, action_counts or [2] * len(lifetimes)))

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (2,))

    def action_space(self, agent):
        return Discrete(self.action_counts[agent], start=1)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.lifetimes), 0
        return self.observe(), {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(action in self.action_space(agent) for agent, action in actions.items())
        self.time += 1
        observations = self.observe()
        terminations = {agent: self.lifetimes[agent] == self.time for agent in self.agents}
        self.agents = [agent for agent in self.agents if not terminations[agent]]
        rewards = dict.fromkeys(terminations, sum(actions.values()))
        truncations = dict.fromkeys(terminations, False)
        return observations, rewards, terminations, truncations, {}

    def observe(self):
        return {agent: np.float32([int(agent[1]), self.time]) for agent in self.agents}


def constant_bot(observation, random):
    return 2
""",
)


def build_environment(kind, make, **settings):
    return kind(make=make, **settings).with_plugin(PLUGIN).with_space_info()


def collect_rollout(environment, env, actions):
    """Return the features by name and the step types, each [steps, num_envs], and the observations."""
    actions = np.array(actions, np.int32).reshape(len(actions), -1)
    names = list(environment.describe().features)
    features = np.full((len(actions), len(names), actions.shape[1]), np.nan, np.float32)
    step_types, observations = np.full(actions.shape, -1, np.int32), []
    for step in range(len(actions)):
        env.step(actions[step], features[step], step_types[step])
        observations.append(env.observations.copy())
    return dict(zip(names, features.swapaxes(0, 1), strict=True)), step_types, np.array(observations)


def test_features_of_one_episode_and_its_autoreset():
    line = build_environment(
        Gymnasium,
        "Line",
        observations=["position"],
        functions=["stride", "encode_step"],
        features={"left": "3 - position", "near": "left < 2"},
    )
    features, step_types, _ = collect_rollout(line, line.open([NO_OPPONENT], 0), [2, 1, 2, 2, 2, 0])
    assert step_types[:, 0].tolist() == [CONTINUES, CONTINUES, CONTINUES, TERMINATED, RESTARTED, CONTINUES]
    assert {name: row[:, 0].tolist() for name, row in features.items()} == {
        "reward": [0.5, 0, 0.5, 0.5, 0, -0.5],
        "terminated": [0, 0, 0, 1, 0, 0],
        "truncated": [0, 0, 0, 0, 0, 0],
        "action": [1, 0, 1, 1, 0, -1],
        "timestep": [1, 2, 3, 4, 0, 1],
        "position": [1, 1, 2, 3, 0, -1],
        "previous_position": [0, 1, 1, 2, 0, 0],
        "stride": [1, 0, 1, 1, 0, -1],
        "encode_step": [109, 9, 109, 1109, 0, -91],
        "left": [2, 2, 1, 0, 0, 4],
        "near": [0, 0, 1, 1, 0, 0],
    }


def test_the_time_limit_truncates_unless_the_same_step_terminates():
    line = build_environment(Gymnasium, "Line", time_limit=3, functions=["encode_step"])
    features, step_types, _ = collect_rollout(line, line.open([NO_OPPONENT] * 2, 0), [[1, 2]] * 4)
    assert step_types[2:].tolist() == [[TRUNCATED, TERMINATED], [RESTARTED, RESTARTED]]
    assert features["truncated"][2].tolist() == [1, 0]
    assert features["encode_step"][2].tolist() == [10_009, 1_109]


@pytest.mark.parametrize(("time_limit", "steps"), [(None, 200), (230, 230)])
def test_the_time_limit_replaces_the_registered_one(time_limit, steps):
    car = Gymnasium(id="MountainCar-v0", time_limit=time_limit).with_space_info()
    _, step_types, _ = collect_rollout(car, car.open([NO_OPPONENT], 0), [1] * 240)
    assert np.flatnonzero(step_types == TRUNCATED).tolist() == [steps - 1]
    assert car.describe().clock == ("timestep", steps)


def test_features_match_the_unwrapped_environment():
    car = Gymnasium(id="MountainCar-v0", observations={"velocity": 1}).with_space_info()
    actions = np.random.default_rng(0).integers(3, size=50)
    env = car.open([NO_OPPONENT], 0)
    reference_env = gymnasium.make("MountainCar-v0")
    reference_env.reset()
    reference_env.unwrapped.state = env.state()["entries"][:, 0].astype(float)
    features, _, observations = collect_rollout(car, env, actions)
    velocities = np.array([reference_env.step(action)[0][1] for action in actions])
    np.testing.assert_allclose(features["velocity"][:, 0], velocities, atol=1e-6)
    np.testing.assert_allclose(observations[:, 1, 0], velocities / 0.07, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "scale", "expected"),
    [("Line", True, [-0.5, 7]), ("Line", False, [0, 7]), ("Nested", True, [0, 1, 0, -0.5, 7])],
)
def test_normalization_skips_unbounded_and_one_hot_entries(make, scale, expected):
    assert (
        build_environment(Gymnasium, make, scale=scale).open([NO_OPPONENT], 0).observations[:, 0].tolist()
        == expected
    )


def test_noop_action_is_offset_by_the_action_space_start():
    assert build_environment(Gymnasium, "Line", idle_action=0).describe().action_spec.noop == (1,)


def test_env_randomness_depends_only_on_seed_and_index():
    cart_pole = Gymnasium(id="CartPole-v1").with_space_info()
    few, many, other = (
        collect_rollout(cart_pole, cart_pole.open([NO_OPPONENT] * count, seed), [[0] * count] * 30)[2]
        for count, seed in [(2, 5), (4, 5), (2, 6)]
    )
    np.testing.assert_array_equal(few, many[..., :2])
    assert not np.array_equal(few[..., 0], few[..., 1])
    assert not np.array_equal(few, other)


@pytest.mark.parametrize(
    ("environment", "opponents"),
    [
        (Gymnasium(id="CartPole-v1", time_limit=15), [NO_OPPONENT] * 3),
        (Gymnasium(id="FrozenLake-v1"), [NO_OPPONENT] * 3),
        (PettingZoo(id="classic/rps-v2", kwargs={"max_cycles": 6}), ["random", SELF]),
        (PettingZoo(make="MultiAgent", kwargs={"lifetimes": [5, 3]}).with_plugin(PLUGIN), [SELF, "random"]),
    ],
    ids=["CartPole", "FrozenLake", "rps", "MultiAgent"],
)
def test_checkpoint_at_any_step_restores_exactly(environment, opponents):
    environment = environment.with_space_info()
    actions = np.random.default_rng(1).integers(
        environment.describe().action_spec.discrete_count, size=(40, 3)
    )
    expected_features, expected_step_types, expected_observations = collect_rollout(
        environment, environment.open(opponents, 3), actions
    )
    assert (expected_step_types == RESTARTED).any(axis=0).all()
    env = environment.open(opponents, 3)
    for step in range(len(actions)):
        state = load(save(env.state()))
        env = environment.open(opponents, 3)
        env.restore(state)
        features, step_types, observations = collect_rollout(environment, env, actions[step : step + 1])
        np.testing.assert_equal(
            features, {name: row[step : step + 1] for name, row in expected_features.items()}
        )
        np.testing.assert_equal(
            (step_types[0], observations[0]), (expected_step_types[step], expected_observations[step])
        )


def test_resumed_dqn_learns_the_same_weights():
    def train(target_timesteps, inputs):
        cart_pole, dqn = (
            Gymnasium(id="CartPole-v1").with_space_info(),
            DQN(seats=8, hidden=(16,), replay=2_000),
        )
        spec = Train(
            cart_pole,
            dqn,
            "reward",
            (NO_OPPONENT,),
            0,
            target_timesteps,
            4_000,
            None,
            frozenset([CHECKPOINT, POLICY_ARTIFACT]),
        )
        return spec.run(inputs).files

    checkpoint_files = train(2_000, {})
    assert (
        train(4_000, {CHECKPOINT: checkpoint_files[CHECKPOINT]})[POLICY_ARTIFACT]
        == train(4_000, {})[POLICY_ARTIFACT]
        != checkpoint_files[POLICY_ARTIFACT]
    )


def test_replay_detects_an_episode_that_ends_early():
    line = build_environment(Gymnasium, "Line")
    env = line.open([NO_OPPONENT], 0)
    collect_rollout(line, env, [2, 2, 1, 1])
    # These actions pass through the terminal state, and end at the saved position and return.
    invalid_state = {**env.state(), "actions": np.int32([[1], [1], [1], [-1]])}
    assert not line.open([NO_OPPONENT], 0).replay_episodes(invalid_state)


def test_replay_detects_nondeterministic_rewards():
    noisy = build_environment(Gymnasium, "Noisy")
    env = noisy.open([NO_OPPONENT], 0)
    collect_rollout(noisy, env, [0, 0])
    assert not noisy.open([NO_OPPONENT], 0).replay_episodes(env.state())


@pytest.mark.parametrize(
    ("kwargs", "opponents"),
    [
        ({"lifetimes": [3]}, (NO_OPPONENT,)),
        ({"lifetimes": [3, 3]}, (SELF, "random", "constant_bot")),
        ({"lifetimes": [3, 3], "action_counts": [2, 5]}, ("random", "constant_bot")),
        ({"lifetimes": [3, 3, 3]}, (SELF, "random", "constant_bot")),
    ],
)
def test_self_play_requires_agents_with_equal_spaces(kwargs, opponents):
    assert (
        build_environment(PettingZoo, "MultiAgent", kwargs=kwargs, bots=["constant_bot"]).describe().opponents
        == opponents
    )


def test_second_slots_come_last_and_the_remaining_agent_is_truncated():
    environment = build_environment(
        PettingZoo,
        "MultiAgent",
        kwargs={"lifetimes": [3, 2]},
        bots=["constant_bot"],
        observations=["agent_index"],
    )
    features, step_types, _ = collect_rollout(
        environment, environment.open([SELF, "constant_bot"], 0), [[0, 0, 0]] * 3
    )
    assert features["agent_index"][0].tolist() == [0, 0, 1]
    assert features["reward"].tolist() == [[2, 3, 2], [2, 3, 2], [0, 1, 0]]
    assert step_types[1:].tolist() == [[TRUNCATED, CONTINUES, TERMINATED], [RESTARTED, TERMINATED, RESTARTED]]


def test_learner_controls_the_chosen_agent_and_others_act_randomly():
    environment = build_environment(
        PettingZoo, "MultiAgent", kwargs={"lifetimes": [99] * 3}, agent="p2", observations=["agent_index"]
    )
    features, _, _ = collect_rollout(environment, environment.open(["random"], 0), [0] * 60)
    assert set(features["agent_index"].flat) == {2}
    assert set(features["reward"].flat) == {3, 4, 5}
    with pytest.raises(SettingError, match='unknown agent "p3"'):
        build_environment(PettingZoo, "MultiAgent", kwargs={"lifetimes": [99] * 3}, agent="p3")


def test_a_module_with_a_parallel_env_is_an_id():
    pong = PettingZoo(id="workers.pong", kwargs={"max_cycles": 7}).with_space_info()
    _, step_types, _ = collect_rollout(pong, pong.open([SELF], 0), [[0, 1]] * 7)
    assert step_types[-2:].tolist() == [[CONTINUES] * 2, [TRUNCATED] * 2]
