from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load

from workers.environments.interface import (
    CONTINUES,
    LEAGUE,
    NO_OPPONENT,
    RESTARTED,
    SELF,
    TERMINATED,
    TRUNCATED,
    Description,
)
from workers.jobs.evaluation import EVAL_EPSILON, EvaluationConfig
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import POLICY_ARTIFACT, Train
from workers.learners.rllib.builder import build_learner
from workers.learners.rllib.episodes import split_into_episodes
from workers.learners.rllib.replay import ReplayBuffer
from workers.learners.rllib.settings import RLlibDQN, RLlibPPO
from workers.learners.rollout import Rollout
from workers.networks.backends import build_network
from workers.pong.environment import Pong

SMALL = {"seats": 4, "fragment": 16, "hidden": (16,)}
# The replay buffer overflows, and neither gradient steps nor target updates align with rollouts.
DQN = RLlibDQN(**SMALL, batch=8, steps_per_update=24, replay=100, target_period=4)
PPO = RLlibPPO(**SMALL, batch=32, epochs=2)
for_both_algorithms = pytest.mark.parametrize("algorithm", [DQN, PPO], ids=["dqn", "ppo"])
JOB = Train(
    environment=Pong(),
    algorithm=DQN,
    reward="hit - distance",
    opponents=("robot", SELF),
    seed=1,
    target_timesteps=384,
    total_timesteps=1_000,
    evaluation=None,
    files=frozenset([CHECKPOINT, POLICY_ARTIFACT]),
)

BANDIT = Description(2, 3, idle_action=0, features={"right": ""}, metrics={}, opponents=[NO_OPPONENT])


class ContextualBandit:
    """One-step episodes. The optimal action is 1 in even slots and 2 in odd ones."""

    def __init__(self, num_envs):
        self.optimal_actions = 1 + np.arange(num_envs) % 2
        self.observations = np.float32([self.optimal_actions == 1, self.optimal_actions == 2])
        self.needs_reset = False

    def step(self, actions, features, step_types):
        features[0] = 0 if self.needs_reset else actions == self.optimal_actions
        step_types[:] = RESTARTED if self.needs_reset else TERMINATED
        self.needs_reset = not self.needs_reset


def train_on_bandit(algorithm, steps, reward_scale=1.0):
    learner = algorithm.start(
        BANDIT, ContextualBandit(4), lambda features: reward_scale * features[:, 0], horizon=steps, seed=0
    )
    learner.train(steps)
    return learner


def compute_outputs(weights, observations):
    values = np.zeros((3, observations.shape[1]), np.float32)
    build_network("compiled", weights).forward(observations, values)
    return values


@for_both_algorithms
@pytest.mark.parametrize("reward_scale", [1.0, -1.0])
def test_it_learns_the_rewarded_actions(algorithm, reward_scale):
    algorithm = algorithm.model_copy(update={"learning_rate": 0.02, "epsilon_end": 1.0})
    learner, env, actions = (
        train_on_bandit(algorithm, 384, reward_scale),
        ContextualBandit(4),
        np.zeros(4, np.int32),
    )
    algorithm.policy(BANDIT, learner.weights(), seats=4, randomness=0, seed=0)(env.observations, actions)
    assert list(actions == env.optimal_actions) == [reward_scale > 0] * 4


@for_both_algorithms
def test_a_zero_reward_leaves_every_action_tied(algorithm):
    values = compute_outputs(
        train_on_bandit(algorithm, 256, reward_scale=0.0).weights(), ContextualBandit(4).observations
    )
    assert (values == values[0]).all()


@for_both_algorithms
def test_the_saved_policy_ranks_actions_as_rllibs_module_does(algorithm):
    learner = train_on_bandit(algorithm.model_copy(update={"hidden": (16, 8)}), 256)
    observations = np.random.default_rng(0).normal(size=(2, 50)).astype(np.float32)
    batch = {"obs": torch.tensor(observations.T)}
    if algorithm is DQN:
        expected = learner.module.compute_q_values(batch)["qf_preds"]
    else:
        expected = learner.module.forward_inference(batch)["action_dist_inputs"]
    expected, actual = expected.numpy(force=True).T, compute_outputs(learner.weights(), observations)
    assert np.ptp(actual, axis=0).min() > 1e-4
    np.testing.assert_allclose(actual - actual[0], expected - expected[0], atol=1e-6)


@pytest.mark.parametrize(("algorithm", "backend"), [(DQN, "twin"), (PPO, "twin"), (DQN, "atari")])
def test_resuming_from_checkpoints_equals_one_job(algorithm, backend):
    job = replace(JOB, algorithm=algorithm, environment=Pong(backend=backend), opponents=(SELF,))
    inputs = {}
    for target_timesteps in (0, 50, 250) if backend == "twin" else (250,):
        inputs = {CHECKPOINT: replace(job, target_timesteps=target_timesteps).run(inputs).files[CHECKPOINT]}
    last = job.run(inputs)
    assert (last.files, last.train_steps) == (job.run({}).files, 128)


@for_both_algorithms
def test_seeds_change_the_weights_but_not_the_global_generators(algorithm):
    job = replace(JOB, algorithm=algorithm, target_timesteps=128)
    before = torch.get_rng_state(), np.random.get_bit_generator().state
    assert job.run({}).files[POLICY_ARTIFACT] != replace(job, seed=2).run({}).files[POLICY_ARTIFACT]
    assert torch.equal(torch.get_rng_state(), before[0])
    np.testing.assert_equal(np.random.get_bit_generator().state, before[1])


@for_both_algorithms
def test_a_reloaded_policy_reproduces_the_recorded_score(algorithm):
    evaluation = EvaluationConfig(("tracker", SELF), episode_count=2, max_episode_steps=400, seed=2)
    output = replace(JOB, algorithm=algorithm, evaluation=evaluation).run({})
    weights, description = load(output.files[POLICY_ARTIFACT]), Pong().describe()
    assert sorted(weights) == ["0.bias", "0.weight", "1.bias", "1.weight"]

    def build_policy(env, seed):
        num_envs = env.observations.shape[-1]
        return algorithm.policy(description, weights, seats=num_envs, randomness=EVAL_EPSILON, seed=seed)

    assert evaluation.run_episodes(Pong(), build_policy)[0] == output.metrics


@for_both_algorithms
def test_state_bytes_estimates_the_checkpoint_size(algorithm):
    algorithm = algorithm.model_copy(update={"hidden": (64, 64)})
    state = replace(JOB, algorithm=algorithm, target_timesteps=192).run({}).files[CHECKPOINT]
    assert len(state) == pytest.approx(algorithm.state_bytes(Pong().describe()), rel=0.2)


@for_both_algorithms
@pytest.mark.parametrize(("reward", "quantity"), [("1 / won", "reward"), ("3e38", "gradients")])
def test_divergence_is_a_failure_and_not_a_score(algorithm, reward, quantity):
    options = algorithm.training.model_copy(update={"td_error_loss_fn": "mse"} if algorithm is DQN else {})
    algorithm = algorithm.model_copy(update={"training": options})
    with np.errstate(all="ignore"):
        output = replace(JOB, algorithm=algorithm, reward=reward).run({})
    assert output.failure == f"The {quantity} stopped being finite by step 64."


def test_a_warm_start_against_a_league_is_repeatable():
    parent = replace(JOB, opponents=(LEAGUE, "robot"), reward="1", target_timesteps=64, pool=("opponent",))
    inputs = {"opponent": replace(JOB, target_timesteps=64).run({}).files[POLICY_ARTIFACT]}
    child = replace(parent, reward="-1", target_timesteps=128)
    first, second = (
        child.run({**inputs, CHECKPOINT: parent.run(inputs).files[CHECKPOINT]}) for _ in range(2)
    )
    assert (first.files, first.train_steps) == (second.files, 64)


def test_restoring_the_replay_buffer_recomputes_its_rewards():
    first, second = (
        ReplayBuffer(
            DQN,
            lambda rollout, reward_scale=reward_scale: split_into_episodes(
                rollout, reward_scale * REWARDS, {}
            ),
        )
        for reward_scale in (1, -1)
    )
    first.add_rollout(ROLLOUT)
    second.set_state(first.get_state())
    second.add_rollout(ROLLOUT)
    assert all(sample.get_rewards(0) < 0 for seed in range(5) for sample in second.sample_transitions(seed))


# One slot observes the step index. An episode terminates, the next is truncated, and the third continues.
STEP_TYPES = np.int32([CONTINUES] * 3 + [TERMINATED, RESTARTED, TRUNCATED, RESTARTED, CONTINUES])[:, None]
ROLLOUT = Rollout(
    np.arange(9, dtype=np.float32).reshape(9, 1, 1), 0 * STEP_TYPES, np.zeros((8, 1, 1)), STEP_TYPES
)
REWARDS = np.float32([1, 2, 4, 8, np.nan, 16, np.nan, 32])[:, None]


def test_n_step_returns_stop_at_episode_boundaries():
    replay = ReplayBuffer(
        RLlibDQN(batch=100, discount=0.5), lambda rollout: split_into_episodes(rollout, REWARDS, {})
    )
    replay.add_rollout(ROLLOUT)
    transitions = {
        (
            *np.ravel(sample.get_observations()),
            sample.get_rewards(0),
            sample.is_terminated,
            sample.get_extra_model_outputs("n_step", 0),
        )
        for sample in replay.sample_transitions(0)
    }
    assert transitions == {
        (0, 3, 1 + 2 / 2 + 4 / 4, False, 3),
        (1, 4, 2 + 4 / 2 + 8 / 4, True, 3),
        (2, 4, 4 + 8 / 2, True, 2),
        (3, 4, 8, True, 1),
        (5, 6, 16, False, 1),
        (7, 8, 32, False, 1),
    }


def test_schedules_span_the_total_timesteps():
    learner = DQN.start(BANDIT, ContextualBandit(4), lambda features: features[:, 0], horizon=1_920, seed=0)
    learner.train(192)
    assert learner.learner.get_optimizer().param_groups[0]["lr"] == pytest.approx(0.9 * DQN.learning_rate)
    # The latest vector step began at timestep 188 of the 384 over which epsilon is annealed.
    assert learner.module.epsilon_schedule.get_current_value() == pytest.approx(1 - 0.99 * 188 / 384)


OPTION_VALUES = {
    "grad_clip": 1e-9,
    "dueling": False,
    "tau": 0.5,
    "td_error_loss_fn": "mse",
    "lambda_": 0.5,
    "clip_param": 1e-4,
    "entropy_coeff": 1.0,
    "use_kl_loss": False,
    "kl_coeff": 5.0,
    "kl_target": 1e-9,
    "vf_loss_coeff": 0.0,
    "vf_clip_param": 1e-9,
    "grad_clip_by": "value",
}


@for_both_algorithms
def test_every_option_changes_what_is_learned(algorithm):
    def train_policy(**overrides):
        options = type(algorithm.training)(**{"grad_clip": 0.01, **overrides})
        job = replace(JOB, algorithm=algorithm.model_copy(update={"training": options}), target_timesteps=128)
        return job.run({}).files[POLICY_ARTIFACT]

    default_policy_bytes = train_policy()
    assert [
        name
        for name, _ in algorithm.training
        if train_policy(**{name: OPTION_VALUES[name]}) == default_policy_bytes
    ] == []


def test_the_learner_is_built_on_the_requested_device():
    learner = build_learner(train_on_bandit(DQN, 0).config, BANDIT, torch.device("meta"), heads=())
    tensors = learner.module["default_policy"].state_dict().values()
    assert {tensor.device.type for tensor in tensors} == {learner.device.type} == {"meta"}
