"""Tests of each update rule on a zero-initialized linear network, with values computed by hand.

With two actions the policy starts at (1/2, 1/2). The gradient of ln pi(0) is then (1/2, -1/2) for the
biases, and the observation times that for the weights.
"""

import math

import numpy as np
import pytest
import torch

from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED, Description
from workers.feedback.delays import NO_DELAY, Delay
from workers.feedback.interface import FeedbackStep, TimedFeedback
from workers.feedback.learners import gradients
from workers.feedback.networks.network import CompiledBatchedNetwork
from workers.feedback.networks.optimizer import BatchedOptimizer
from workers.feedback.networks.torch_network import TorchBatchedNetwork
from workers.feedback.settings import Coach, DeepCoach, DeepTamer, DeepVrCoach, EpisodicCoach, Tamer, VrCoach

DESCRIPTION = Description(1, 2, 0, {}, {}, ["none"])
LINEAR = {"hidden": [], "normalise": False, "optimizer": "sgd", "learning_rate": 0.1, "clip": None}
CRITIC = {"critic_optimizer": "sgd", "critic_learning_rate": 0.5, "discount": 0.9}


def build_learner(algorithm, delay=NO_DELAY, **settings):
    return algorithm(**LINEAR | settings).open(DESCRIPTION, trials=1, seed=0, delay=delay)


def feed_step(
    learner,
    observation,
    action,
    feedback=0,
    *,
    next_observation=0,
    step_type=CONTINUES,
    probability=0.5,
    offset_seconds=0.025,
    seconds=0.05,
):
    floats = [
        np.array(value, np.float32)
        for value in ([[observation]], [[probability] * 2], [[next_observation]], [feedback])
    ]
    actions, step_types = np.array([[action], [step_type]], np.int32)
    learner.learn(
        FeedbackStep(
            floats[0],
            actions,
            floats[1],
            floats[2],
            step_types,
            [TimedFeedback(floats[3], offset_seconds)],
            seconds,
        )
    )


def approx_parameters(network):
    """Return the weight of each output, then the bias of each, for approximate comparison."""
    return pytest.approx(network.parameters[0].tolist(), abs=1e-6)


def test_tamer_regresses_the_taken_action_and_ignores_zero_feedback():
    learner = build_learner(Tamer)
    feed_step(learner, 2, 1, feedback=1)
    assert approx_parameters(learner.network) == [0, 0.2, 0, 0.1]
    feed_step(learner, 2, 1)
    assert approx_parameters(learner.network) == [0, 0.2, 0, 0.1]
    feed_step(learner, 2, 1, feedback=-1)  # It predicts 0.5, so the error is -1.5.
    assert approx_parameters(learner.network) == [0, -0.1, 0, -0.05]


def credit_two_steps(learner):
    """Give feedback midway through step 3. A 25-125 ms delay credits steps 1 and 2 equally."""
    learner.network.parameters[0, 2:] = [1, 0]
    feed_step(learner, 1, 0)
    feed_step(learner, 2, 1)
    feed_step(learner, 9, 0, feedback=1)
    return approx_parameters(learner.network)


def test_tamer_fits_credited_steps_jointly():
    # They predict 1/2 * 1 + 1/2 * 0, so each moves by 0.1 * 1/2 * the error of 1/2.
    assert credit_two_steps(build_learner(Tamer, Delay(low=0.025, high=0.125))) == [0.025, 0.05, 1.025, 0.025]


def test_deep_tamer_fits_credited_steps_separately():
    # The first step has no error. The second moves by 0.1 * 1/2 * twice its error of 1.
    assert credit_two_steps(build_learner(DeepTamer, Delay(low=0.025, high=0.125))) == [0, 0.2, 1, 0.1]


def test_deep_tamer_replays_at_its_interval():
    learner = build_learner(DeepTamer, replay_interval=3)
    feed_step(learner, 0, 0, feedback=1)
    feed_step(learner, 0, 1)
    assert approx_parameters(learner.network) == [0, 0, 0.2, 0]
    feed_step(learner, 0, 1)
    assert approx_parameters(learner.network) == [0, 0, 0.2 + 0.2 * 0.8, 0]


@pytest.mark.parametrize("replay", ["step", "window"])
def test_deep_tamer_replay_follows_the_credit_and_skips_resets(replay):
    settings = {"replay": replay, "replay_interval": 5, "batch": 4096}
    learner = build_learner(DeepTamer, Delay(low=0.025, high=0.225), **settings)
    feed_step(learner, 0, 0)
    feed_step(learner, 0, 1, step_type=RESTARTED)
    feed_step(learner, 0, 1)
    # A quarter of the credit goes to each earlier step, and a quarter to the time before the first.
    feed_step(learner, 0, 1, feedback=1)
    assert approx_parameters(learner.network) == [0, 0, 0.05, 0.05]
    feed_step(learner, 0, 0)
    assert learner.network.parameters[0, 2:] == pytest.approx([0.05 + 0.05 * 0.95] * 2, abs=0.004)


def test_paused_frame_receives_all_credit():
    learner = build_learner(Tamer, delay=None)
    for _ in range(20):
        feed_step(learner, 5, 0)
    feed_step(learner, 2, 1, feedback=1, seconds=4.0, offset_seconds=3.0)
    assert approx_parameters(learner.network) == [0, 0.2, 0, 0.1]


@pytest.mark.parametrize(("algorithm", "settings"), [(Tamer, {}), (Coach, {"trace_decay": 0})])
def test_two_events_in_one_frame_are_credited_separately(algorithm, settings):
    learner, ones = build_learner(algorithm, Delay(low=0.3, high=0.3), **settings), np.ones(1, np.float32)
    feed_step(learner, 0, 0, seconds=1.0)
    observation, action, step_type = np.zeros((1, 1), np.float32), np.ones(1, np.int32), np.zeros(1, np.int32)
    learner.learn(
        FeedbackStep(
            observation,
            action,
            np.full((1, 2), 0.5),
            observation,
            step_type,
            [TimedFeedback(ones, 0.1), TimedFeedback(-ones, 0.9)],
            1.0,
        )
    )
    feed_step(learner, 0, 0, seconds=1.0)
    assert learner.weights(0)["0.bias"] == pytest.approx([0.1, -0.1], abs=0.003)


def test_coach_scales_its_trace_by_feedback():
    learner = build_learner(Coach, trace_decay=0.5)
    feed_step(learner, 2, 0)
    assert approx_parameters(learner.network) == [0, 0, 0, 0]
    feed_step(learner, 4, 1, feedback=-1)  # The trace is (1, -1, 1/2, -1/2) / 2 + (-2, 2, -1/2, 1/2).
    assert approx_parameters(learner.network) == [0.15, -0.15, 0.025, -0.025]


def test_trace_resets_between_episodes():
    learner = build_learner(Coach)
    feed_step(learner, 7, 1, step_type=TRUNCATED)
    feed_step(learner, 7, 1, feedback=1, step_type=RESTARTED)
    feed_step(learner, 2, 0, feedback=1)
    assert approx_parameters(learner.network) == [0.1, -0.1, 0.05, -0.05]


def test_delayed_feedback_crosses_an_episode_boundary():
    learner = build_learner(Coach, Delay(low=0.1, high=0.1))
    feed_step(learner, 2, 0, step_type=TERMINATED)
    feed_step(learner, 7, 1, step_type=RESTARTED)
    feed_step(learner, 7, 1, feedback=1)
    assert approx_parameters(learner.network) == [0.1, -0.1, 0.05, -0.05]


@pytest.mark.parametrize("step_type", [TERMINATED, TRUNCATED])
def test_episodic_coach_is_reinforce(step_type):
    learner, rng = build_learner(EpisodicCoach, hidden=[5], trace_decay=0.8), np.random.default_rng(0)
    learner.network.parameters[:] = rng.normal(size=learner.network.parameters.shape)
    before = {name: torch.tensor(array, requires_grad=True) for name, array in learner.weights(0).items()}
    observation, actions, feedback = (
        rng.normal(size=30),
        rng.integers(2, size=30),
        rng.integers(-1, 2, size=30),
    )
    for step in range(30):
        assert np.array_equal(learner.weights(0)["1.bias"], before["1.bias"].detach())
        feed_step(
            learner,
            observation[step],
            actions[step],
            feedback[step],
            step_type=step_type if step == 29 else CONTINUES,
        )

    returns = [
        sum(0.8**offset * reward for offset, reward in enumerate(feedback[step:])) for step in range(30)
    ]
    hidden = (
        torch.tensor(observation, dtype=torch.float32)[:, None] @ before["0.weight"].T + before["0.bias"]
    ).relu()
    log_policy = (hidden @ before["1.weight"].T + before["1.bias"]).log_softmax(1)
    (log_policy[range(30), actions] * torch.tensor(returns)).sum().backward()
    for name, tensor in before.items():
        assert tensor.grad.abs().max() > 0.01
        assert learner.weights(0)[name] == pytest.approx(
            (tensor + 0.1 * tensor.grad).detach().numpy(), abs=1e-5
        )


@pytest.mark.parametrize(
    ("step_type", "settings", "advantage"),
    [
        (CONTINUES, {}, 1.7),
        (TRUNCATED, {}, 1.7),
        (TERMINATED, {}, -1),
        (TERMINATED, {"bootstrap_terminal": True}, 1.7),
    ],
)
def test_vr_coach_follows_the_td_error(step_type, settings, advantage):
    learner = build_learner(VrCoach, **CRITIC, **settings)
    learner.critic.parameters[0, 0] = 1
    feed_step(
        learner, 2, 0, feedback=1, next_observation=3, step_type=step_type
    )  # 1 + 0.9 * 3 - 2, or 1 - 2 at the end.
    assert approx_parameters(learner.network) == [
        0.1 * advantage * gradient for gradient in (1, -1, 0.5, -0.5)
    ]
    assert approx_parameters(learner.critic) == [1 + 0.5 * advantage * 2, 0.5 * advantage]


def test_vr_coach_learns_from_steps_without_feedback():
    learner = build_learner(VrCoach, **CRITIC)
    learner.critic.parameters[0, 1] = 1
    feed_step(learner, 0, 0)  # 0.9 * 1 - 1
    assert approx_parameters(learner.network) == [0, 0, -0.005, 0.005]


def test_deep_coach_weighs_a_window_by_trace_and_importance():
    learner = build_learner(DeepCoach, trace_decay=0.5, window=2)
    feed_step(learner, 9, 0)
    feed_step(learner, 2, 0, probability=0.125)
    feed_step(
        learner, 4, 1, feedback=1
    )  # (1, -1, 1/2, -1/2) * 4 / 2 + (-2, 2, -1/2, 1/2). Entropy is at its peak.
    assert approx_parameters(learner.network) == [0, 0, 0.05, -0.05]


def test_deep_coach_maximizes_entropy_at_the_current_state():
    learner = build_learner(DeepCoach, entropy=2.0)
    learner.network.parameters[0, 2] = math.log(3)
    feed_step(learner, 0, 0, feedback=1, probability=0.75)
    # At (3/4, 1/4) the first logit's score is 1/4, and its entropy gradient is -3/16 * ln 3.
    step = 0.1 * (0.25 - 2 * 3 / 16 * math.log(3))
    assert approx_parameters(learner.network) == [0, 0, math.log(3) + step, -step]


def test_window_stops_at_earlier_feedback_and_at_an_autoreset():
    learner = build_learner(DeepCoach)
    for feedback, step_type in [(0, TRUNCATED), (0, RESTARTED), (0, 0), (1, 0), (0, 0), (0, 0), (-1, 0)]:
        feed_step(learner, 0, 0, feedback, step_type=step_type)
    windows, window_masks = learner._build_windows(np.array([[[3], [6]]]))
    assert [row[mask].tolist() for row, mask in zip(windows[0], window_masks[0], strict=True)] == [
        [3, 2],
        [6, 5, 4],
    ]


def test_deep_vr_coach_assigns_credit_with_its_critic():
    learner = build_learner(DeepVrCoach, **CRITIC)
    learner.critic.parameters[0, 0] = 1
    feed_step(learner, 1, 0, probability=0.25)  # 0.9 * 2 - 1 = 0.8, at a ratio of 2.
    feed_step(learner, 2, 1, feedback=1, next_observation=5, step_type=TERMINATED)  # 1 - 2 = -1
    assert approx_parameters(learner.network) == [0.18, -0.18, 0.13, -0.13]
    assert approx_parameters(learner.critic) == [1 + 0.5 * (0.8 - 2), 0.5 * (0.8 - 1)]


def test_importance_ratio_is_clipped():
    assert gradients.compute_importance_ratio(np.ones(2), np.array([0.5, 0.0])).tolist() == [2, 10]


@pytest.mark.parametrize(
    ("algorithm", "reference_class"),
    [("sgd", torch.optim.SGD), ("rmsprop", torch.optim.RMSprop), ("adam", torch.optim.Adam)],
)
def test_batched_optimizer_matches_torch_for_each_trial(algorithm, reference_class):
    network = CompiledBatchedNetwork((2, 3, 2), trials=3, seed=0)
    reference_parameters = [torch.tensor(row, requires_grad=True) for row in network.parameters]
    optimizer, reference_optimizers = (
        BatchedOptimizer(network, algorithm, 0.01, 4.0),
        [reference_class([row], lr=0.01, maximize=True) for row in reference_parameters],
    )
    rng = torch.Generator().manual_seed(0)
    for _ in range(20):
        gradient = torch.randn(network.parameters.shape, generator=rng)
        update_mask = torch.rand(3, generator=rng) < 0.6
        optimizer.step(gradient, update_mask.float())
        for trial in update_mask.nonzero():
            reference_parameters[trial].grad = gradient[int(trial)].clone()
            torch.nn.utils.clip_grad_norm_(reference_parameters[trial], 4.0)
            reference_optimizers[trial].step()
    assert torch.allclose(torch.tensor(network.parameters), torch.stack(reference_parameters), atol=1e-5)


@pytest.mark.parametrize("sizes", [(3, 2), (2, 16, 3), (100, 30, 70, 4)])
def test_compiled_network_matches_autograd(sizes):
    compiled, rng = CompiledBatchedNetwork(sizes, trials=3, seed=0), np.random.default_rng(0)
    reference = TorchBatchedNetwork(sizes, trials=3, seed=0, device="cpu")
    compiled.parameters[:] = reference.parameters[:] = rng.normal(0, 0.2, compiled.parameters.shape)
    for batch_shape in [(3, 7, 10), (3,)]:
        inputs, output_gradients = (rng.random((*batch_shape, sizes[index]), np.float32) for index in (0, -1))
        assert compiled.forward(inputs) == pytest.approx(reference.forward(inputs), abs=1e-4)
        np.testing.assert_allclose(
            compiled.backward(output_gradients), reference.backward(output_gradients), rtol=1e-4, atol=1e-4
        )


def test_arrays_of_the_wrong_shape_are_rejected():
    network = CompiledBatchedNetwork((2, 3), trials=2, seed=0)
    network.forward(np.ones((2, 5, 2)))
    with pytest.raises(ValueError, match=r"shape \(1, 2\), expected \(2, ..., 2\)"):
        network.forward(np.ones((1, 2)))
    with pytest.raises(ValueError, match=r"4 samples per trial, but the latest forward pass had 5"):
        network.backward(np.ones((2, 4, 3)))
    with pytest.raises(ValueError, match=r"shapes \(2, 8\) and \(2,\), expected \(2, 9\)"):
        BatchedOptimizer(network, "sgd", 0.1, None).step(np.ones((2, 8)), np.ones(2))
