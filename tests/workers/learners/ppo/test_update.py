import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Bernoulli, Categorical, Normal

from workers.arrays import get_substate
from workers.environments.actions import ActionSpec
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED, Description
from workers.learners.normalization import ObservationNormalizer, RewardNormalizer
from workers.learners.ppo.actor_critic import ActorCritic
from workers.learners.ppo.advantages import compute_advantages
from workers.learners.ppo.settings import PPO
from workers.learners.ppo.update import Updater, fill_permutations

OBSERVATION_SIZE, SAMPLE_COUNT = 5, 70
SPECS = [
    ActionSpec.discrete(3, mask_offset=2),
    ActionSpec.multi_discrete([2, 3]),
    ActionSpec.multi_binary(3),
    ActionSpec.box([-1, -1], [1, 1]),
]


@pytest.mark.parametrize(
    ("step_type", "expected"),
    [
        # The TD errors are 1 + 10 - 10, 2 + 20 - 20 (2 - 20 if terminated), 3 + 40 - 40 and 4 + 50 - 80.
        (CONTINUES, [1.28125, 1.125, -3.5, -26]),
        (TRUNCATED, [1.5, 2, 0, -26]),
        (TERMINATED, [-3.5, -18, 0, -26]),
    ],
)
def test_advantages_worked_by_hand(step_type, expected):
    is_reset = step_type != CONTINUES
    rewards = np.float32([[1], [2], [np.nan if is_reset else 3], [4]])
    values = np.float32([[10], [20], [40], [80], [100]])
    step_types = np.int32([[CONTINUES], [step_type], [RESTARTED if is_reset else CONTINUES], [CONTINUES]])
    advantages = compute_advantages(rewards, values, step_types, discount=0.5, gae_lambda=0.5)
    assert advantages.ravel().tolist() == expected


def test_observation_statistics_worked_by_hand():
    normalizer, normalized = ObservationNormalizer(2, is_enabled=True), np.empty((2, 2), np.float32)
    for values in ([0, 0], [4, 4]):
        normalizer.update_and_normalize(np.float32([values, [0.1, 0.1]]), normalized)
    np.testing.assert_allclose(normalized, [[1, 1], [0, 0]])
    weights = normalizer.get_weights()
    np.testing.assert_allclose(weights["observation_mean"], [2, 0.1])
    np.testing.assert_allclose(weights["observation_scale"], [0.5, 0])


def test_rewards_are_divided_by_the_spread_of_returns_within_episodes():
    rewards = np.float32([[2], [-5], [np.nan], [2]])
    step_types = np.int32([[CONTINUES], [TRUNCATED], [RESTARTED], [CONTINUES]])
    RewardNormalizer(1, discount=0.5).update_and_normalize(rewards, step_types)
    # The returns are 2, -4 and 2, with mean 0 and variance 8.
    np.testing.assert_allclose(rewards.ravel() * 8**0.5, [2, -5, np.nan, 2], rtol=1e-6)


def test_every_permutation_is_equally_likely():
    permutations = np.empty((6_000, 3), np.int64)
    fill_permutations(permutations, 0)
    distinct, counts = np.unique(permutations, axis=0, return_counts=True)
    assert np.sort(distinct).tolist() == [[0, 1, 2]] * 6
    assert counts == pytest.approx([1_000] * 6, abs=100)


def evaluate_with_torch(spec, outputs, std, masks, actions):
    if spec.kind == "multi_binary":
        distribution = Bernoulli(logits=outputs)
    elif spec.kind == "box":
        distribution = Normal(outputs, std)
    else:
        logits = outputs.masked_fill(masks == 0, -1e9) if masks.numel() else outputs
        parts = [Categorical(logits=part) for part in logits.split(spec.sizes, dim=1)]
        log_probs = sum(part.log_prob(action) for part, action in zip(parts, actions.T, strict=True))
        return log_probs, sum(part.entropy() for part in parts)
    return distribution.log_prob(actions).sum(1), distribution.entropy().sum(1)


def forward_with_torch(weights, name, inputs, activation):
    """Return the outputs and the hidden activations."""
    hidden = getattr(torch, activation)(
        nn.functional.linear(inputs, weights[f"{name}.0.weight"], weights[f"{name}.0.bias"])
    )
    return nn.functional.linear(hidden, weights[f"{name}.1.weight"], weights[f"{name}.1.bias"]), hidden


@pytest.mark.parametrize(
    ("network", "activation"), [("compiled", "tanh"), ("compiled", "relu"), ("torch", "tanh")]
)
@pytest.mark.parametrize(
    ("spec", "use_sde"),
    [*(pytest.param(spec, False, id=spec.kind) for spec in SPECS), pytest.param(SPECS[-1], True, id="sde")],
)
def test_gradient_steps_equal_those_of_torch_autograd(spec, use_sde, network, activation):
    settings = PPO(
        network=network,
        activation_fn=activation,
        hidden=(9,),
        batch=SAMPLE_COUNT,
        n_epochs=3,
        ent_coef=0.3,
        max_grad_norm=0.1,
        use_sde=use_sde,
    )
    model = ActorCritic(settings, Description(OBSERVATION_SIZE, 0, 0, {}, {}, (), actions=spec), seed=0)
    rng = np.random.default_rng(0)
    model.distribution.log_std[:] = rng.uniform(-1, 0, model.distribution.log_std.shape)
    for mlp in (model.actor, model.critic):
        mlp.set_weights(
            {
                name: rng.normal(0, 0.5, array.shape).astype(np.float32)
                for name, array in mlp.get_weights().items()
            }
        )
    weights = {
        name: torch.tensor(array, requires_grad=True)
        for name, array in model.get_state().items()
        if name.startswith(("actor.", "critic.", "log_std.value"))
    }

    observations = rng.standard_normal((OBSERVATION_SIZE, SAMPLE_COUNT), np.float32)
    observations[2] = 1  # At least one choice is allowed.
    masks = spec.get_masks(observations)
    actions = spec.sample_batch(rng, SAMPLE_COUNT, masks=masks).reshape(-1, SAMPLE_COUNT)
    masks = observations[:0] if masks is None else masks
    inputs, masks, actions = (
        torch.tensor(array.T, dtype=torch.float32) for array in (observations, masks, actions)
    )
    noise, advantages, returns = torch.tensor(rng.standard_normal((3, SAMPLE_COUNT), np.float32))

    def evaluate():
        outputs, hidden = forward_with_torch(weights, "actor", inputs, activation)
        std = weights["log_std.value"].exp()
        if use_sde:
            std = (hidden.detach() ** 2 @ std.view(2, -1).T ** 2 + 1e-6).sqrt()
        return evaluate_with_torch(spec, outputs, std, masks, actions)

    # The ratios fall on both sides of both clipping bounds.
    old_log_probs = evaluate()[0].detach() + 0.3 * noise
    samples = torch.column_stack([inputs, masks, actions, old_log_probs, advantages, returns]).numpy()
    Updater(settings, model).train_epochs(samples, learning_rate=0.01, seed=0)

    optimizer = torch.optim.Adam(weights.values(), lr=0.01, eps=1e-5)
    for _ in range(settings.n_epochs):
        log_probs, entropies = evaluate()
        ratios = (log_probs - old_log_probs).exp()
        surrogate = torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
        errors = forward_with_torch(weights, "critic", inputs, activation)[0][:, 0] - returns
        optimizer.zero_grad()
        (-surrogate - 0.3 * entropies + 0.5 * errors**2).mean().backward()
        assert nn.utils.clip_grad_norm_(weights.values(), 0.1) > 0.1
        optimizer.step()

    state = model.get_state()
    for name, expected in weights.items():
        np.testing.assert_allclose(state[name], expected.detach(), atol=1e-5, err_msg=name)
    # Adam's steps barely depend on the gradient's scale, but its first moment does.
    for part in ("actor", "critic"):
        for name, mean in get_substate(state, f"{part}_optimizer.mean").items():
            np.testing.assert_allclose(mean, optimizer.state[weights[f"{part}.{name}"]]["exp_avg"], atol=1e-7)
