from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load

from workers.environments.interface import CONTINUES, LEAGUE, RESTARTED, SELF, TERMINATED, Stack
from workers.environments.wrappers.frame_stack import FrameStack, denormalize_pixels, normalize_pixels
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import POLICY_ARTIFACT, Train
from workers.learners.dqn.frame_replay import FrameStore
from workers.learners.dqn.replay import ReplayBuffer, Samples
from workers.learners.dqn.settings import DQN
from workers.learners.rollout import Rollout
from workers.pong import Pong

STACK = Stack(3)
NUM_ENVS = 3
LEARNER = DQN(network="nature", hidden=(8,), seats=2, batch=4, steps_per_update=64, replay=150, device="cpu")


def test_pixel_normalization_round_trips_every_byte():
    normalized = np.empty(256, np.float32)
    normalize_pixels(np.arange(256, dtype=np.uint8), normalized)
    assert (normalized[0], normalized[-1]) == (-1, 1)
    assert denormalize_pixels(normalized).tolist() == list(range(256))


def test_a_frame_stack_resets_with_each_episode():
    stack, observations = FrameStack(2, 2), []
    for step in range(1, 7):
        images = [np.full((5, 7), step, np.uint8), np.full((1, 1, 3), 10 * step, np.uint8)]
        stack.push(images, [step == 1, step in (1, 5)])
        observations.append(denormalize_pixels(stack.observations).T.tolist())
    assert observations[1] == [[1, 1, 1, 2] * 4, [10, 10, 10, 20] * 4]
    assert observations[5] == [[3, 4, 5, 6] * 4, [50, 50, 50, 60] * 4]


def generate_rollouts(rollout_count, rollout_length):
    """Yield rollouts of short episodes with random frames and one extra observation value."""
    rng, stack = np.random.default_rng(0), FrameStack(STACK.size, NUM_ENVS)
    step_types, observations = [np.full(NUM_ENVS, RESTARTED)], []
    for _ in range(rollout_count * rollout_length + 1):
        stack.push(rng.integers(256, size=(NUM_ENVS, 3, 3), dtype=np.uint8), step_types[-1] == RESTARTED)
        observations.append(np.vstack([stack.observations, rng.random(NUM_ENVS, np.float32)]))
        sampled_types = rng.choice([CONTINUES, TERMINATED], NUM_ENVS, p=[0.8, 0.2])
        step_types.append(np.where(step_types[-1] == TERMINATED, RESTARTED, sampled_types))
    for first in range(0, rollout_count * rollout_length, rollout_length):
        last = first + rollout_length + 1
        actions = np.zeros((rollout_length, NUM_ENVS), np.int32)
        yield Rollout(
            np.array(observations[first:last]), actions, None, np.int32(step_types[first + 1 : last])
        )


@pytest.mark.parametrize(
    ("length", "n_steps", "rollout_length"), [(2, 1, 1), (7, 3, 4), (5, 2, 20), (200, 3, 4)]
)
def test_the_frame_store_and_the_dense_store_give_equal_samples(length, n_steps, rollout_length):
    build_buffer = partial(
        ReplayBuffer, STACK.entries + 1, length=length, num_envs=NUM_ENVS, n_steps=n_steps, gamma=0.5, seed=0
    )
    dense_buffer, frame_buffer = build_buffer(), build_buffer(build_store=partial(FrameStore, STACK))
    for rollout in generate_rollouts(25, rollout_length):
        state, frame_buffer = frame_buffer.get_state(), build_buffer(build_store=partial(FrameStore, STACK))
        frame_buffer.set_state(state)
        samples = (
            Samples.allocate_arrays(STACK.entries + 1, 200),
            Samples.allocate_arrays(STACK.entries + 1, 200, stacked=True),
        )
        for replay, batch in zip((dense_buffer, frame_buffer), samples, strict=True):
            replay.add_rollout(rollout, rollout.observations[1:, -1].copy())
            if replay.is_ready():
                replay.sample_transitions(batch, 0)
        np.testing.assert_equal(*samples)
    assert samples[1].observations.any()


def test_a_warm_start_with_the_timestep_and_a_league_is_deterministic():
    job = Train(
        environment=Pong(pixels=True),
        algorithm=LEARNER.heritable(),
        reward="(rally_step < 9) - distance",
        opponents=(LEAGUE,),
        seed=1,
        target_timesteps=256,
        total_timesteps=256,
        evaluation=EvaluationConfig((SELF,), episode_count=1, max_episode_steps=5, seed=2),
        files=frozenset([CHECKPOINT, POLICY_ARTIFACT]),
    )
    opponent_job = replace(job, opponents=("robot",), target_timesteps=128, evaluation=None)
    league = {"opponent": opponent_job.run({}).files[POLICY_ARTIFACT]}
    parent = replace(job, target_timesteps=128, pool=("opponent",), evaluation=None)
    child = replace(job, reward="rally_step * won - distance", pool=("opponent",))
    chained, repeated = (
        child.run({**league, CHECKPOINT: parent.run(league).files[CHECKPOINT]}) for _ in range(2)
    )
    assert (chained.metrics, chained.files) == (repeated.metrics, repeated.files)
    weights = load(repeated.files[POLICY_ARTIFACT])
    assert weights["3.weight"].shape == (8, 64 * 7 * 7 + 1)
    assert weights["4.weight"].any()


def test_resuming_equals_one_job_and_the_size_estimates_are_close():
    pong, files = Pong(pixels=True), frozenset([CHECKPOINT, POLICY_ARTIFACT])
    job = Train(pong, LEARNER, "-distance", (SELF,), 1, 256, 256, None, files)
    expected_files, description = job.run({}).files, pong.describe()
    first_checkpoint = replace(job, target_timesteps=1).run({}).files[CHECKPOINT]
    assert job.run({CHECKPOINT: first_checkpoint}).files == expected_files
    policy, checkpoint = expected_files[POLICY_ARTIFACT], expected_files[CHECKPOINT]
    assert LEARNER.weight_bytes(description) == pytest.approx(len(policy), rel=0.01)
    assert LEARNER.state_bytes(description) == pytest.approx(len(checkpoint), rel=0.05)
    compression_ratio = load(checkpoint)["learner.replay.frames"].size / (LEARNER.replay * 84 * 84)
    assert compression_ratio == pytest.approx(description.stack.packed_share, rel=0.3)


def test_a_replayed_timestep_takes_one_uint8_frame_of_memory():
    small, large = (
        DQN(network="nature", replay=size).memory_bytes(Pong(pixels=True).describe()) for size in (8e3, 16e3)
    )
    assert (large - small) / 8e3 == pytest.approx(84 * 84, rel=0.05)


def test_the_network_and_the_observations_must_agree():
    with pytest.raises(ValueError, match="need network: nature"):
        DQN().check_game(Pong(pixels=True).describe())
    with pytest.raises(ValueError, match=r"environment\.pixels: true"):
        LEARNER.check_game(Pong().describe())
