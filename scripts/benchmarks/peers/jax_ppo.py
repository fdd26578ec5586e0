"""The PPO workload as one JAX program per rollout and update, with no Python between steps.

Like evo, it normalises observations, returns and advantages, and clips the gradient norm. It updates the
normalisation once per rollout, and its episodes never end, both of which are less work.
"""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from scripts.benchmarks.peers import workload
from scripts.benchmarks.peers.jax_dqn import COMPILER_OPTIONS, select_action_values

GAE_LAMBDA, CLIP_RANGE, ENT_COEF, VF_COEF, MAX_GRAD_NORM = 0.95, 0.2, 0.01, 0.5, 0.5
OPTIMIZER = optax.chain(
    optax.clip_by_global_norm(MAX_GRAD_NORM), optax.adam(workload.LEARNING_RATE, eps=1e-5)
)
SETTINGS = [(128, 4), (128, 16)]
"""Envs per learner, and learners per vmapped call. A single learner is slower, with 32 envs as with 128."""
# The columns of a sample. Shuffling one array is faster than shuffling five.
OBSERVATION, ACTION, LOG_PROB, ADVANTAGE, RETURN = slice(0, 8), 8, 9, 10, 11


class Moments(NamedTuple):
    count: jax.Array
    mean: jax.Array
    variance: jax.Array


class Learner(NamedTuple):
    parameters: dict
    optimizer_state: optax.OptState
    observations: jax.Array
    discounted_returns: jax.Array
    observation_moments: Moments
    return_moments: Moments
    key: jax.Array


def forward(layers, inputs):
    for index, (weight, bias) in enumerate(layers):
        inputs = (jnp.tanh(inputs) if index else inputs) @ weight + bias
    return inputs


def update_moments(moments, values):
    count = moments.count + len(values)
    weight, difference = len(values) / count, values.mean(axis=0) - moments.mean
    variance = (1 - weight) * (moments.variance + weight * difference**2) + weight * values.var(axis=0)
    return Moments(count, moments.mean + weight * difference, variance)


def normalize(moments, observations):
    return jnp.clip((observations - moments.mean) * jax.lax.rsqrt(moments.variance + 1e-8), -10, 10)


def compute_loss(parameters, samples):
    log_probs = jax.nn.log_softmax(forward(parameters["actor"], samples[:, OBSERVATION]))
    ratio = jnp.exp(select_action_values(samples[:, ACTION], log_probs) - samples[:, LOG_PROB])
    advantages = samples[:, ADVANTAGE]
    surrogate = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - CLIP_RANGE, 1 + CLIP_RANGE) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1)
    errors = forward(parameters["critic"], samples[:, OBSERVATION])[:, 0] - samples[:, RETURN]
    return (VF_COEF * errors**2 - surrogate - ENT_COEF * entropy).mean()


def collect_samples(learner, key):
    """Return the learner after one rollout, and the rollout's samples [ROLLOUT_STEPS, columns]."""
    num_envs, moments = len(learner.observations), learner.observation_moments

    def step(carry, gumbel_noise):
        observations, returns = carry
        log_probs = jax.nn.log_softmax(forward(learner.parameters["actor"], normalize(moments, observations)))
        actions = (log_probs + gumbel_noise).argmax(axis=1)
        next_observations, rewards = workload.step_env(jnp, observations, actions)
        returns = workload.DISCOUNT * returns + rewards
        return (next_observations, returns), (
            observations,
            actions,
            select_action_values(actions, log_probs),
            rewards,
            returns,
        )

    def accumulate_advantage(advantage, td_error):
        return (td_error + workload.DISCOUNT * GAE_LAMBDA * advantage,) * 2

    noise = jax.random.gumbel(key, (workload.ROLLOUT_STEPS // num_envs, num_envs, workload.ACTION_COUNT))
    (final_observations, final_returns), (observations, actions, log_probs, rewards, returns) = jax.lax.scan(
        step, (learner.observations, learner.discounted_returns), noise
    )
    observations = observations.reshape(-1, workload.OBSERVATION_SIZE)
    inputs = normalize(moments, jnp.concatenate([observations, final_observations]))
    values = forward(learner.parameters["critic"], inputs).reshape(-1, num_envs)
    return_moments = update_moments(learner.return_moments, returns.ravel())
    td_errors = (
        rewards * jax.lax.rsqrt(return_moments.variance + 1e-8) + workload.DISCOUNT * values[1:] - values[:-1]
    )
    _, advantages = jax.lax.scan(accumulate_advantage, jnp.zeros(num_envs), td_errors, reverse=True)
    columns = (actions, log_probs, jax.nn.standardize(advantages.ravel()), advantages + values[:-1])
    learner = learner._replace(
        observations=final_observations,
        discounted_returns=final_returns,
        observation_moments=update_moments(moments, observations),
        return_moments=return_moments,
    )
    return learner, jnp.column_stack([inputs[:-num_envs], *map(jnp.ravel, columns)])


def train_iteration(learner, order):
    """`order` [minibatches, batch] holds the shuffled sample indices of all epochs."""
    key, rollout_key = jax.random.split(learner.key)
    learner, samples = collect_samples(learner, rollout_key)

    def take_gradient_step(carry, indices):
        parameters, optimizer_state = carry
        updates, optimizer_state = OPTIMIZER.update(
            jax.grad(compute_loss)(parameters, samples[indices]), optimizer_state
        )
        return (optax.apply_updates(parameters, updates), optimizer_state), None

    (parameters, optimizer_state), _ = jax.lax.scan(
        take_gradient_step, (learner.parameters, learner.optimizer_state), order
    )
    return learner._replace(parameters=parameters, optimizer_state=optimizer_state, key=key)


def initialize_learner(spec, num_envs, seed):
    rng = np.random.default_rng(seed)
    parameters = {
        name: [
            (rng.standard_normal(shape, np.float32) / shape[0] ** 0.5, np.zeros(shape[1], np.float32))
            for shape in pairwise([workload.OBSERVATION_SIZE, *spec.hidden, output_size])
        ]
        for name, output_size in (("actor", workload.ACTION_COUNT), ("critic", 1))
    }
    observations = rng.random((num_envs, workload.OBSERVATION_SIZE), np.float32)
    moments = [
        Moments(np.float32(1), np.zeros(shape, np.float32), np.ones(shape, np.float32))
        for shape in (workload.OBSERVATION_SIZE, ())
    ]
    return Learner(
        parameters,
        OPTIMIZER.init(parameters),
        observations,
        np.zeros(num_envs, np.float32),
        *moments,
        jax.random.key(seed),
    )


def build_trainer(spec, num_envs, learner_count):
    iterate, learners = train_iteration, jax.device_put(initialize_learner(spec, num_envs, 0))
    if learner_count > 1:
        iterate = jax.vmap(iterate, in_axes=(0, None))
        seeded = (initialize_learner(spec, num_envs, seed) for seed in range(learner_count))
        learners = jax.tree.map(lambda *leaves: jnp.stack(leaves), *seeded)
    compiled = jax.jit(iterate, donate_argnums=0, compiler_options=COMPILER_OPTIONS)
    rng, indices = (
        np.random.default_rng(0),
        np.tile(np.arange(workload.ROLLOUT_STEPS, dtype=np.int32), (spec.n_epochs, 1)),
    )

    def train():
        nonlocal learners
        # jax.random.permutation sorts, which on a CPU is far slower than NumPy's shuffle.
        order = rng.permuted(indices, axis=1).reshape(-1, spec.batch)
        learners = jax.block_until_ready(compiled(learners, order))
        return learner_count * workload.ROLLOUT_STEPS

    return train


if __name__ == "__main__":
    workload.print_best_rate(build_trainer, SETTINGS, workload.PPOWorkload)
