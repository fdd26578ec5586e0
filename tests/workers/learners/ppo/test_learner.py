from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load, save

from evo.config.loading import load_search_config
from evo.errors import InputError
from workers.environments.actions import ActionSpec
from workers.environments.interface import CONTINUES, LEAGUE, RESTARTED, SELF, TERMINATED, Description
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import POLICY_ARTIFACT, Train
from workers.learners.evaluation import evaluate_policy
from workers.learners.interface import DivergedError
from workers.learners.ppo.actor_critic import ActorCritic
from workers.learners.ppo.settings import PPO
from workers.pong.environment import Pong

EPISODE_LENGTH = 10
SPECS = {
    "discrete": ActionSpec.discrete(2),
    "masked": ActionSpec.discrete(3, mask_offset=2),
    "multi_discrete": ActionSpec.multi_discrete([2, 3]),
    "multi_binary": ActionSpec.multi_binary(2),
    "box": ActionSpec.box([0], [1000]),
}


class MatchingEnv:
    """Rewards an action whose first dimension matches a random bit. Choice 2 is masked.

    An observation is the bit times `scale`, a constant, and the mask.
    """

    def __init__(self, spec, num_envs, scale=1):
        self.spec, self.scale, self.step_count = spec, scale, 0
        self.description = Description(5, 0, 0, {"match": ""}, {"matches": "match"}, (), actions=spec)
        self.observations = np.repeat(np.float32([[0], [3 * scale], [1], [1], [0]]), num_envs, axis=1)
        self.sample_bits()

    def sample_bits(self):
        self.bits = np.random.default_rng(self.step_count).integers(2, size=self.observations.shape[1])
        self.observations[0] = self.bits * self.scale

    def step(self, actions, features, step_types):
        first, is_box = np.atleast_2d(actions)[0], self.spec.kind == "box"
        assert first.min() >= 0
        assert first.max() <= (1000 if is_box else 1)
        position = self.step_count % (EPISODE_LENGTH + 1)
        step_types[:] = {EPISODE_LENGTH - 1: TERMINATED, EPISODE_LENGTH: RESTARTED}.get(position, CONTINUES)
        features[0] = ((first > 500 if is_box else first) == self.bits) * (position < EPISODE_LENGTH)
        self.step_count += 1
        self.sample_bits()


def start_learner(settings, env, reward_scale=1, seed=0):
    return settings.start(
        env.description, env, lambda features: reward_scale * features[:, 0], horizon=20_000, seed=seed
    )


def count_matches(settings, weights, spec, scale=1):
    env = MatchingEnv(spec, 16, scale)
    policy = settings.policy(env.description, weights, seats=16, randomness=0, seed=0)
    result = evaluate_policy(
        policy, env, env.description, episode_count=16, max_episode_steps=10, rollout_length=10
    )
    return result.metrics["matches"].mean()


def assert_equal_states(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name, strict=True)


@pytest.mark.parametrize("kind", SPECS)
def test_the_defaults_learn_every_kind_of_action_on_a_small_budget(kind):
    settings = PPO()
    learner = start_learner(settings, MatchingEnv(SPECS[kind], settings.seats))
    learner.train(8_000)
    assert count_matches(settings, learner.weights(), SPECS[kind]) == EPISODE_LENGTH


@pytest.mark.parametrize(("observation_scale", "reward_scale"), [(2**-20, 2**20), (2**20, 2**-20)])
def test_the_scales_of_observations_and_rewards_do_not_affect_the_weights(observation_scale, reward_scale):
    """Scaling by a power of two is exact, so the weights must be identical."""
    settings, spec = PPO(), SPECS["masked"]
    reference = start_learner(settings, MatchingEnv(spec, settings.seats))
    scaled = start_learner(settings, MatchingEnv(spec, settings.seats, observation_scale), reward_scale)
    for learner in (reference, scaled):
        learner.train(4_000)
    np.testing.assert_array_equal(scaled.weights()["1.weight"], reference.weights()["1.weight"])
    assert count_matches(settings, scaled.weights(), spec, observation_scale) == EPISODE_LENGTH


def test_a_warm_start_adapts_to_the_scale_of_its_new_reward():
    settings, env = PPO(), MatchingEnv(SPECS["discrete"], 8)
    parent, child = (
        start_learner(settings, env, reward_scale=1e6),
        start_learner(settings, env, reward_scale=-1e-6),
    )
    parent.train(2_000)
    child.restore(parent.state())
    child.train(12_000)
    assert count_matches(settings, child.weights(), env.spec) == 0


@pytest.mark.parametrize("network", ["compiled", "torch"])
@pytest.mark.parametrize(
    ("kind", "noise"),
    [
        ("masked", {}),
        ("box", {}),
        ("box", {"use_sde": True, "sde_sample_freq": 3}),
    ],
)
# With one step per rollout, some rollouts have no transition.
@pytest.mark.parametrize("n_steps", [1, 7])
def test_resuming_after_every_rollout_is_exact(kind, noise, network, n_steps):
    settings = PPO(
        network=network,
        hidden=(8,),
        seats=3,
        n_steps=n_steps,
        batch=16,
        n_epochs=2,
        activation_fn="relu",
        **noise,
    )
    uninterrupted = start_learner(settings, MatchingEnv(SPECS[kind], 3))
    uninterrupted.train(60)
    env = MatchingEnv(SPECS[kind], 3)
    resumed = start_learner(settings, env)
    while resumed.steps < 60:
        checkpoint, resumed = save(resumed.state()), start_learner(settings, env)
        resumed.restore(load(checkpoint))
        resumed.train(resumed.steps + 1)
    assert_equal_states(resumed.state(), uninterrupted.state())


class RecordingEnv(MatchingEnv):
    """Has constant observations, and ends one episode of slot 0 at `terminal_step`."""

    def __init__(self, num_envs, terminal_step):
        super().__init__(SPECS["box"], num_envs)
        self.terminal_step, self.actions = terminal_step, []

    def step(self, actions, features, step_types):
        step_types[:] = CONTINUES
        step_types[0] = TERMINATED if len(self.actions) == self.terminal_step else CONTINUES
        self.actions.append(actions[0].copy())


@pytest.mark.parametrize(("terminal_step", "correlation"), [(255, 0), (256, 6 / 7)])
def test_noise_is_pink_early_in_training_only_if_episodes_are_long(terminal_step, correlation):
    # Rollouts start at steps 0, 200, 400 and 600. The first 90% of 20,000 timesteps end at step 562.
    settings = PPO(hidden=(), seats=32, n_steps=200, n_epochs=1, pink_noise_fraction=0.9, log_std_init=-3)
    env = RecordingEnv(settings.seats, terminal_step)
    state = start_learner(settings, env).state()
    for _ in range(4):
        learner = start_learner(settings, env)
        learner.restore(state)
        learner.train(learner.steps + 1)
        state = learner.state()
    # With pink noise, an even step shares 6 of its 7 octaves with the next step.
    correlations = [
        np.corrcoef(pairs.swapaxes(0, 1).reshape(2, -1))[0, 1]
        for pairs in np.reshape(env.actions, (4, 100, 2, -1))
    ]
    assert correlations == pytest.approx([0, 0, correlation, 0], abs=0.06)


@pytest.mark.parametrize(
    ("frequency", "expected"), [(-1, [5, 10]), (1, list(range(1, 11))), (2, [2, 4, 5, 7, 9, 10])]
)
def test_state_dependent_noise_is_resampled_periodically_and_at_each_rollout(frequency, expected):
    settings = PPO(
        seats=1, n_steps=5, norm_obs=False, use_sde=True, sde_sample_freq=frequency, log_std_init=-4
    )
    env = RecordingEnv(1, terminal_step=None)
    # The reward is zero, so the weights do not change.
    start_learner(settings, env).train(15)
    assert (np.diff(np.ravel(env.actions[:11])).nonzero()[0] + 1).tolist() == expected


def test_the_output_layers_have_torchs_default_distribution_without_ortho_init():
    model = ActorCritic(PPO(ortho_init=False), MatchingEnv(SPECS["box"], 1).description, seed=0)
    for network in (model.actor, model.critic):
        assert 0.1 < np.abs(network.get_weights()["2.weight"]).max() <= 64**-0.5


@pytest.mark.parametrize("use_sde", [False, True])
def test_the_saved_weights_define_the_policy(use_sde):
    settings, env = PPO(hidden=(8,), use_sde=use_sde), MatchingEnv(SPECS["box"], 8, scale=50)
    learner = start_learner(settings, env)
    learner.train(2_000)
    weights, observations = (
        learner.weights(),
        np.random.default_rng(0).normal(0, 200, (40, 5)).astype(np.float32),
    )
    limit = weights["observation_clip"]
    inputs = np.clip(
        (observations - weights["observation_mean"]) * weights["observation_scale"], -limit, limit
    )
    outputs = (
        np.tanh(inputs @ weights["0.weight"].T + weights["0.bias"]) @ weights["1.weight"].T
        + weights["1.bias"]
    )
    actions = env.spec.allocate_batch(40)
    settings.policy(env.description, weights, seats=40, randomness=0, seed=0)(observations.T, actions)
    np.testing.assert_allclose(actions.T, outputs.clip(0, 1000), rtol=1e-5)


@pytest.mark.parametrize(
    ("observation_scale", "reward_scale", "message"),
    [(np.nan, 1, "observation is not finite"), (1, np.nan, "reward stopped"), (1, 3e38, "weights stopped")],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_non_finite_values_raise_diverged_error(observation_scale, reward_scale, message):
    learner = start_learner(
        PPO(norm_reward=False), MatchingEnv(SPECS["box"], 8, observation_scale), reward_scale
    )
    with pytest.raises(DivergedError, match=message):
        learner.train(1)


def test_self_play_and_league_jobs_resume_exactly_on_pong():
    settings, files = (
        PPO(hidden=(8,), seats=6, n_steps=32, n_epochs=1),
        frozenset([CHECKPOINT, POLICY_ARTIFACT]),
    )
    job = Train(Pong(), settings, "won - lost", (SELF, "robot"), 0, 1_500, 1_500, None, files)
    checkpoint = replace(job, target_timesteps=700).run({}).files[CHECKPOINT]
    artifacts = job.run({}).files
    assert job.run({CHECKPOINT: checkpoint}).files == artifacts
    league = replace(job, opponents=(LEAGUE, "robot"), pool=("opponent",))
    output = league.run({"opponent": artifacts[POLICY_ARTIFACT]})
    assert (output.train_steps, bool(output.failure)) == (1_536, False)


def test_state_dependent_exploration_is_rejected_for_discrete_actions():
    with pytest.raises(InputError, match=r"learner\.use_sde: needs Box actions"):
        load_search_config("pong", {"learner": {"name": "ppo", "use_sde": True}})


def test_stacked_frames_are_rejected():
    with pytest.raises(InputError, match="ppo does not learn from stacked frames"):
        load_search_config("pong", {"learner": {"name": "ppo"}, "environment.pixels": True})
