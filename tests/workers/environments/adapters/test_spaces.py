"""Action spaces, masks, rewards and `info` as people write them."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from safetensors.numpy import load, save

from workers.environments.adapters.settings import Gymnasium, PettingZoo
from workers.environments.interface import CONTINUES, LEAGUE, NO_OPPONENT, RESTARTED, SELF
from workers.environments.wrappers.league import LeagueWrapper
from workers.settings import SettingError


class Recorder(gymnasium.Env):
    """Observes the sum of its actions, which it records. An episode has 5 steps."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Discrete(3)
    received = None

    def reset(self, *, seed=None, options=None):
        self.time = self.total = 0
        return self.observe(), self.build_info()

    def step(self, action):
        assert action in self.action_space
        type(self).received = np.copy(action)
        self.time, self.total = self.time + 1, self.total + np.sum(action)
        return self.observe(), self.compute_reward(), self.time == 5, False, self.build_info()

    def observe(self):
        return np.float32([self.total])

    def compute_reward(self):
        return 0

    def build_info(self):
        return {}


@pytest.fixture
def build(monkeypatch):
    """Return a function from settings and the attributes of a `Recorder` subclass to an environment."""

    def build_environment(settings=None, **attributes):
        env_class = type("Variant", (Recorder,), attributes)
        spec = gymnasium.envs.registration.EnvSpec("Variant-v0", env_class, disable_env_checker=True)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        environment = Gymnasium(id=spec.id, **settings or {}).with_space_info().check_random_play()
        # As a run stores it.
        return Gymnasium.model_validate_json(environment.model_dump_json())

    return build_environment


def get_received_action():
    return gymnasium.spec("Variant-v0").entry_point.received.tolist()


def take_step(environment, env, action):
    """Apply `action` in every slot, and return the features and step type of slot 0."""
    description, num_envs = environment.describe(), env.observations.shape[1]
    actions = description.action_spec.allocate_batch(num_envs)
    actions.T[...] = action
    features = np.full((len(description.features), num_envs), np.nan, np.float32)
    step_types = np.zeros(num_envs, np.int32)
    env.step(actions, features, step_types)
    return dict(zip(description.features, features[:, 0].tolist(), strict=True)), step_types[0]


@pytest.mark.parametrize(
    ("space", "action", "expected"),
    [
        (Box(-2, 2, (2, 2)), [0.5, -1, 7, 0], [[0.5, -1], [2, 0]]),
        (Box(-np.inf, np.inf, ()), [300], 300),
        (Box(0, 9, (2,), np.int64), [2.6, -4], [3, 0]),
        (MultiDiscrete([2, 3], start=[5, -1]), [1, 0], [6, -1]),
        (MultiDiscrete([[2, 2], [3, 3]]), [0, 1, 2, 0], [[0, 1], [2, 0]]),
        (MultiBinary(3), [1, 0, 1], [1, 0, 1]),
    ],
)
def test_array_actions_reach_the_env_and_the_features_in_its_units(build, space, action, expected):
    environment = build(action_space=space)
    env = environment.open([NO_OPPONENT] * 2, 0)
    features, _ = take_step(environment, env, action)
    assert get_received_action() == expected
    assert [features[f"action_{index}"] for index in range(len(action))] == np.ravel(expected).tolist()
    assert features["action_squared"] == np.square(expected).sum()
    assert "action" not in features

    restored_env = environment.open([NO_OPPONENT] * 2, 0)
    restored_env.restore(load(save(env.state())))
    features, step_type = take_step(environment, restored_env, action)
    assert (features["x0"], step_type) == (2 * np.sum(expected), CONTINUES)


def test_a_clipped_action_is_within_float64_bounds(build):
    environment = build(action_space=Box(-0.1, 0.1, (2,), np.float64))
    take_step(environment, environment.open([NO_OPPONENT], 0), [-5, 5])
    assert 0.0999999 < -get_received_action()[0] == get_received_action()[1] <= 0.1


@pytest.mark.parametrize(
    ("space", "idle_action", "expected"),
    [
        (Box(np.float32([-1, 2]), np.float32([1, 3])), None, (0, 2)),
        (Box(-1, 1, (2,)), -0.5, (-0.5, -0.5)),
        (MultiDiscrete([3, 3], start=[-1, 0]), [0, 2], (1, 2)),
    ],
)
def test_idle_action_is_in_the_environments_units(build, space, idle_action, expected):
    assert build({"idle_action": idle_action}, action_space=space).describe().action_spec.noop == expected


@pytest.mark.parametrize(
    ("space", "idle_action", "message"),
    [
        (Box(-1, 1, (2,)), [0, 2], "entry 1 must be an action, from -1 to 1"),
        (Box(-1, 1, (2,)), [0, 0, 0], "a list of 2"),
        (Discrete(3), 0.5, "must be an action, from 0 to 2"),
        (Tuple([Discrete(2)]), None, "evo needs Discrete, MultiDiscrete, MultiBinary or Box"),
    ],
)
def test_invalid_actions_are_rejected(build, space, idle_action, message):
    with pytest.raises(SettingError, match=message):
        build({"idle_action": idle_action}, action_space=space)


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        (np.array([1.5]), {"reward": 1.5}),
        (np.array([1.5, -4]), {"reward": -2.5, "reward_0": 1.5, "reward_1": -4}),
        ([1, 2], {"reward": 3, "reward_0": 1, "reward_1": 2}),
    ],
)
def test_an_array_reward_is_the_sum_of_its_components(build, reward, expected):
    environment = build(compute_reward=lambda self: reward)
    features, _ = take_step(environment, environment.open([NO_OPPONENT], 0), 0)
    assert {name: value for name, value in features.items() if name.startswith("reward")} == expected


def build_nested_info(self):
    info = {"parts": {"time": self.time, "pair": np.array([7, 8])}, "a.b": np.array([2])}
    return info | ({"bonus": True} if self.time == 2 else {}) | ({"jackpot": 1} if self.time > 99 else {})


def test_info_may_be_nested_intermittent_or_rare(build):
    paths = {"t": "parts.time", "second": "parts.pair.1", "dotted": "a.b", "b": "bonus", "rare": "jackpot"}
    environment = build({"info": paths}, build_info=build_nested_info, __module__=__name__)
    env = environment.open([NO_OPPONENT], 0)
    steps = [take_step(environment, env, 0)[0] for _ in range(2)]
    assert [[step[name] for name in paths] for step in steps] == [[1, 8, 2, 0, 0], [2, 8, 2, 1, 0]]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("bonus"[:-1], 'Did you mean "bonus"'),
        ("time", 'Did you mean "parts.time"'),
        ("parts", "must be one number. Select one, as in {name: parts.time}"),
    ],
)
def test_a_wrong_info_path_is_rejected(build, path, message):
    with pytest.raises(SettingError, match=message) as error:
        build({"info": {"value": path}}, build_info=build_nested_info)
    assert error.value.path == ("info", "value")


def build_mask(self):
    return np.int8([0, 1, 1] if self.time % 2 == 0 else [0, 0, 1])


MASK_SOURCES = {
    "info": {"build_info": lambda self: {"action_mask": build_mask(self)}},
    "method": {"action_masks": build_mask},
    "observation": {
        "observation_space": Dict(action_mask=Box(0, 5, (3,), np.int8)),
        "observe": lambda self: {"action_mask": build_mask(self)},
    },
}


@pytest.mark.parametrize("source", MASK_SOURCES)
def test_masks_are_observed_unscaled_and_masked_actions_are_replaced(build, source):
    environment = build(**MASK_SOURCES[source])
    env, description = environment.open([NO_OPPONENT], 0), environment.describe()
    mask_rows = env.observations[description.action_spec.mask_offset :, 0]
    assert len(env.observations) == description.observation_size
    assert mask_rows.tolist() == [0, 1, 1]
    assert take_step(environment, env, 0)[0]["action"] == get_received_action() == 1
    assert mask_rows.tolist() == [0, 0, 1]
    assert take_step(environment, env, 1)[0]["action"] == get_received_action() == 2
    assert take_step(environment, env, 2)[0]["action"] == 2


@pytest.mark.parametrize(
    ("space", "mask", "expected_rows", "expected_action"),
    [
        (MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([0, 0, 0])), [0, 1, 1, 1, 1], [1, 0]),
        (MultiDiscrete([2, 3]), [True, True, False, False, True], [1, 1, 0, 0, 1], [0, 2]),
        (MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1], [0, 1, 0]),
    ],
)
def test_masks_of_array_actions(build, space, mask, expected_rows, expected_action):
    environment = build(action_space=space, build_info=lambda self: {"action_mask": mask})
    env = environment.open([NO_OPPONENT], 0)
    take_step(environment, env, 0)
    assert (env.observations[1:, 0].tolist(), get_received_action()) == (expected_rows, expected_action)


def test_masks_apply_without_random_play(build):
    environment = build({"repeatable": False}, **MASK_SOURCES["info"])
    assert take_step(environment, environment.open([NO_OPPONENT], 0), 0)[0]["action"] == 1


def test_a_format_1_run_keeps_its_observations_and_opponents():
    layout = {"observation_size": 500, "action_count": 6, "first_action": 0, "time_limit": 200}
    taxi_id = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    stored = Gymnasium(id=taxi_id, layout={**layout, "opponents": [NO_OPPONENT]}).with_space_info()
    assert stored.describe().observation_size == 500
    assert Gymnasium(id=taxi_id).describe().observation_size == 506

    layout = {"observation_size": 18, "action_count": 5, "first_action": 0, "time_limit": 25}
    stored = PettingZoo(id="mpe2.simple_spread_v4", layout={**layout, "opponents": ["random"]})
    assert stored.with_space_info().describe().opponents == ("random",)


@pytest.mark.parametrize("is_detected", [True, False])
def test_an_unrepeatable_env_restarts_its_episodes_at_a_restore(build, caplog, is_detected):
    rng, noise = np.random.default_rng(0), [is_detected]
    environment = build(observe=lambda self: np.float32([noise[0] * rng.random()]), **MASK_SOURCES["info"])
    assert environment.describe().repeatable != is_detected
    noise[0] = True
    env, restored_env = environment.open([NO_OPPONENT], 0), environment.open([NO_OPPONENT], 0)
    take_step(environment, env, 2)
    restored_env.restore(load(save(env.state())))
    np.testing.assert_array_equal(restored_env.observations, env.observations)
    assert ("not bit-repeatable" in caplog.text) != is_detected
    steps = [take_step(environment, restored_env, 2) for _ in range(2)]
    assert [(features["timestep"], kind) for features, kind in steps] == [(0, RESTARTED), (1, CONTINUES)]


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"__module__": "gym.core"}, "Variant comes from the old gym package"),
        ({"reset": lambda self: np.zeros(1)}, r"reset\(\) takes no seed"),
        ({"reset": lambda self, **options: np.zeros(2)}, r"reset\(\) returns no info"),
        ({"step": lambda self, action: (np.zeros(1), 0, False, {})}, r"step\(\) returns 4 values"),
    ],
)
def test_an_old_gym_env_is_rejected_with_the_fix(build, attributes, cause):
    with pytest.raises(SettingError, match=f"{cause}.*import gymnasium as gym"):
        build(**attributes)


def test_a_minigrid_id_needs_no_import_prefix():
    environment = Gymnasium(id="MiniGrid-DoorKey-5x5-v0").with_space_info()
    assert environment.describe().observation_size == 4 + 7 * 7 * 3
    factory = environment.get_export_spec(self_play=False).reward.definitions["make_game"]
    assert "minigrid:MiniGrid-DoorKey-5x5-v0" in factory


def test_three_agents_share_one_policy_or_face_a_league():
    spread = PettingZoo(id="simple_spread_v4", kwargs={"continuous_actions": True}).with_space_info()
    description, env = spread.describe(), spread.open([SELF, "random", SELF], 0)
    assert env.observations.shape[1] == description.count_slots([SELF, "random", SELF]) == 7
    assert take_step(spread, env, 0.5)[0]["action_squared"] == 1.25
    # Entries 2 and 3 are an agent's position, and entries 4 and 5 the offset to the first landmark.
    landmarks = (env.observations[2:4] + env.observations[4:6]).T
    np.testing.assert_allclose(landmarks[[3, 4, 5, 6]], landmarks[[0, 0, 2, 2]], atol=1e-5)

    slot_counts = []

    def build_policy(slot_count):
        slot_counts.append(slot_count)
        return lambda observations, actions: None

    league = LeagueWrapper(spread, [SELF, LEAGUE, LEAGUE, LEAGUE], [build_policy] * 2, 0)
    assert (league.observations.shape[1], slot_counts) == (6, [2, 4])
    assert take_step(spread, league, 0)[1] == CONTINUES


def test_an_outdated_mpe2_id_gets_a_suggestion():
    with pytest.raises(SettingError, match=r'Did you mean "simple_spread_v\d+"'):
        PettingZoo(id="simple_spread_v1").with_space_info()
