"""The DQN workload as one JAX program, with no Python between steps."""

from functools import partial
from itertools import count
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from scripts.benchmarks.peers import workload

OPTIMIZER = optax.adam(workload.LEARNING_RATE)
NUM_ENVS = workload.STEPS_PER_UPDATE
SETTINGS = [(1,), (4,), (16,)]
"""Learners per vmapped call. More envs, with several updates per vector step, are slower."""
# Together about 6% faster than XLA's defaults.
COMPILER_OPTIONS = {
    "xla_cpu_enable_fast_math": True,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


class Learner(NamedTuple):
    online: list
    optimizer_state: optax.OptState
    observations: jax.Array
    replay: jax.Array
    key: jax.Array


def forward(layers, inputs):
    for index, (weight, bias) in enumerate(layers):
        inputs = (jnp.maximum(inputs, 0) if index else inputs) @ weight + bias
    return inputs


def select_action_values(actions, values):
    return jnp.where(actions[:, None] == jnp.arange(workload.ACTION_COUNT), values, 0).sum(axis=1)


def compute_loss(online, target, rows, double):
    next_observations = rows[:, workload.NEXT_OBSERVATION]
    values = forward(target, next_observations)
    next_values = (
        select_action_values(forward(online, next_observations).argmax(axis=1), values)
        if double
        else values.max(axis=1)
    )
    action_values = select_action_values(
        rows[:, workload.ACTION], forward(online, rows[:, workload.OBSERVATION])
    )
    return optax.huber_loss(action_values, rows[:, workload.REWARD] + workload.DISCOUNT * next_values).mean()


def initialize_learner(spec, seed):
    rng = np.random.default_rng(seed)
    online = [
        (rng.standard_normal((inputs, outputs), np.float32) / inputs**0.5, np.zeros(outputs, np.float32))
        for inputs, outputs in spec.get_layer_shapes()
    ]
    observations = rng.random((NUM_ENVS, workload.OBSERVATION_SIZE), np.float32)
    replay = jnp.zeros((workload.BUFFER_SIZE, workload.COLUMN_COUNT))
    return Learner(online, OPTIMIZER.init(online), observations, replay, jax.random.key(seed))


def train_one_period(spec, learner, period):
    target = learner.online
    key, uniform_key = jax.random.split(learner.key)

    def step(learner, inputs):
        step_index, uniforms = inputs
        online, optimizer_state, observations, replay, _ = learner
        actions = workload.select_epsilon_greedy(
            jnp, forward(online, observations).argmax(axis=1), uniforms[:NUM_ENVS]
        )
        next_observations, rewards = workload.step_env(jnp, observations, actions)
        rows = jnp.column_stack([observations, next_observations, actions, rewards])
        replay = jax.lax.dynamic_update_slice_in_dim(
            replay, rows, step_index * NUM_ENVS % workload.BUFFER_SIZE, 0
        )
        indices = (
            uniforms[NUM_ENVS:] * jnp.minimum((step_index + 1) * NUM_ENVS, workload.BUFFER_SIZE)
        ).astype(int)
        gradients = jax.grad(compute_loss)(online, target, replay[indices], spec.double)
        updates, optimizer_state = OPTIMIZER.update(gradients, optimizer_state)
        return Learner(
            optax.apply_updates(online, updates), optimizer_state, next_observations, replay, key
        ), None

    uniforms = jax.random.uniform(uniform_key, (workload.TARGET_PERIOD, NUM_ENVS + spec.batch))
    step_indices = period * workload.TARGET_PERIOD + jnp.arange(workload.TARGET_PERIOD)
    return jax.lax.scan(step, learner, (step_indices, uniforms))[0]


def build_trainer(spec, learner_count):
    train_period, learners = partial(train_one_period, spec), jax.device_put(initialize_learner(spec, 0))
    if learner_count > 1:
        train_period = jax.vmap(train_period, in_axes=(0, None))
        learners = jax.tree.map(
            lambda *leaves: jnp.stack(leaves),
            *(initialize_learner(spec, seed) for seed in range(learner_count)),
        )
    compiled, periods = jax.jit(train_period, donate_argnums=0, compiler_options=COMPILER_OPTIONS), count()

    def train():
        nonlocal learners
        learners = jax.block_until_ready(compiled(learners, next(periods)))
        return learner_count * workload.TARGET_PERIOD * workload.STEPS_PER_UPDATE

    return train


if __name__ == "__main__":
    workload.print_best_rate(build_trainer, SETTINGS)
