"""PPO's gradient steps over the minibatches of a rollout.

`_train_generic` uses only the network interface. `_train_fused` does the same inside one kernel, for the
compiled back end.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.compilation import inline_kernel, kernel
from workers.learners.distributions import allocate_evaluation, get_mask_rows
from workers.learners.ppo.actor_critic import ActorCritic
from workers.learners.ppo.hyperparameters import PPOHyperparameters
from workers.learners.ppo.loss import (
    Batch,
    Loss,
    compute_actor_gradients,
    compute_critic_gradients,
    compute_gradient_scale,
)
from workers.networks.alignment import aligned_zeros
from workers.networks.compiled.adam import AdamState, apply_adam, compute_squared_norm
from workers.networks.compiled.dense import (
    BackwardArrays,
    ForwardArrays,
    backward_microbatch,
    fill_zeros,
    forward_microbatch,
)
from workers.networks.compiled.layout import MICROBATCH_SIZE
from workers.networks.compiled.network import CompiledAdam
from workers.rng import generate_bits, sample_integer

Indices = NDArray[np.int64]

_UNIT_LATENTS = np.ones((1, MICROBATCH_SIZE), np.float32)


class Updater:
    def __init__(self, settings: PPOHyperparameters, model: ActorCritic) -> None:
        self._settings, self._model = settings, model
        spec, mask_rows = model.action_spec, get_mask_rows(model.action_spec)
        coefficients = (settings.clip_range, settings.ent_coef, settings.vf_coef, settings.max_grad_norm)
        evaluation = allocate_evaluation(spec, capacity=max(settings.batch, settings.seats))
        scratch_rows = np.zeros((2, len(evaluation.log_probs)), np.float32)
        self.loss = Loss(
            model.distribution, evaluation, scratch_rows[0], scratch_rows[1], *map(float, coefficients)
        )
        mask_count = len(range(model.observation_size)[mask_rows])
        self._field_offsets = [
            0,
            *accumulate([model.observation_size, mask_count, spec.dimension_count, 1, 1, 1]),
        ]
        self._microbatch = aligned_zeros(self._field_offsets[-1], MICROBATCH_SIZE)

    def train_epochs(self, samples: Floats, learning_rate: float, seed: int) -> None:
        """Run all epochs on `samples`, which has one row per sample: the concatenated fields of `Batch`."""
        sample_count, epoch_count = len(samples), self._settings.n_epochs
        order = np.empty((epoch_count, sample_count), np.int64)
        fill_permutations(order, seed)
        # Autoreset steps make the sample count irregular. Equal sizes avoid a tiny, noisy last minibatch.
        minibatch_count = -(-sample_count // self._settings.batch)
        bounds = np.arange(epoch_count * minibatch_count + 1) * sample_count // minibatch_count
        actor_optimizer, critic_optimizer = self._model.actor_optimizer, self._model.critic_optimizer
        if isinstance(actor_optimizer, CompiledAdam) and isinstance(critic_optimizer, CompiledAdam):
            networks = (_get_arrays(actor_optimizer), _get_arrays(critic_optimizer), self._model.log_std_adam)
            latents = actor_optimizer.network.latents if self._settings.use_sde else _UNIT_LATENTS
            buffers = (self._microbatch, self._split_fields(self._microbatch), latents)
            _train_fused(self.loss, *networks, *buffers, samples, order.ravel(), bounds, learning_rate)
            actor_optimizer.network.refresh_blocks()
            critic_optimizer.network.refresh_blocks()
        else:
            for indices in np.split(order.ravel(), bounds[1:-1]):
                self._train_generic(
                    self._split_fields(np.ascontiguousarray(samples[indices].T)), learning_rate
                )

    def _train_generic(self, batch: Batch, learning_rate: float) -> None:
        model, loss, size = self._model, self.loss, batch.observations.shape[1]
        outputs, output_gradients = np.empty((2, model.action_spec.output_size, size), np.float32)
        values, value_gradients = np.empty((2, 1, size), np.float32)
        log_std_gradient = model.log_std_adam.gradient
        log_std_gradient[:] = 0

        latents = np.ones((model.latent_count, size), np.float32)
        if self._settings.use_sde:
            model.actor.compute_latents(batch.observations, latents)
        model.actor.forward(batch.observations, outputs)
        compute_actor_gradients(loss, batch, outputs, latents, size, size, output_gradients, log_std_gradient)
        model.actor.backward(output_gradients)
        model.critic.forward(batch.observations, values)
        compute_critic_gradients(loss, batch, values, size, size, value_gradients)
        model.critic.backward(value_gradients)

        norms = [model.actor.compute_gradient_norm(), model.critic.compute_gradient_norm(), *log_std_gradient]
        scale = compute_gradient_scale(float(np.square(norms).sum()), loss.max_grad_norm)
        model.actor_optimizer.step(learning_rate, scale)
        model.critic_optimizer.step(learning_rate, scale)
        apply_adam(model.log_std_adam, learning_rate, scale)

    def _split_fields(self, rows: Floats) -> Batch:
        return Batch(*(rows[start:stop] for start, stop in pairwise(self._field_offsets)))


class _NetworkArrays(NamedTuple):
    forward: ForwardArrays
    backward: BackwardArrays
    adam: AdamState


def _get_arrays(optimizer: CompiledAdam) -> _NetworkArrays:
    network = optimizer.network
    return _NetworkArrays(
        ForwardArrays(*network.forward_arrays), BackwardArrays(*network.backward_arrays), optimizer.adam_state
    )


@kernel
def fill_permutations(permutations: Indices, seed: int) -> None:
    """Fill each row with a uniformly random permutation (the inside-out Fisher-Yates shuffle)."""
    for row in range(len(permutations)):
        permutation, key = permutations[row], generate_bits(seed, row)
        for index in range(len(permutation)):
            destination = sample_integer(generate_bits(key, index), index + 1)
            permutation[index] = permutation[destination]
            permutation[destination] = index


@kernel
def _train_fused(
    loss: Loss,
    actor: _NetworkArrays,
    critic: _NetworkArrays,
    log_std: AdamState,
    microbatch: Floats,
    batch: Batch,
    latents: Floats,
    samples: Floats,
    order: Indices,
    bounds: Indices,
    learning_rate: float,
) -> None:
    """Minibatch i is `samples[order[bounds[i] : bounds[i + 1]]]`.

    `batch` holds views of `microbatch`. With gSDE, `latents` is a view of the actor's activations.
    """
    for index in range(len(bounds) - 1):
        size = bounds[index + 1] - bounds[index]
        for adam in (actor.adam, critic.adam, log_std):
            fill_zeros(adam.gradient)
        for start in range(bounds[index], bounds[index + 1], MICROBATCH_SIZE):
            count = min(MICROBATCH_SIZE, bounds[index + 1] - start)
            _gather_samples(samples, order[start : start + count], microbatch)

            forward_microbatch(actor.forward, batch.observations, 0, count)
            outputs, output_gradients = actor.forward.outputs, actor.backward.output_deltas
            compute_actor_gradients(
                loss, batch, outputs, latents, count, size, output_gradients, log_std.gradient
            )
            backward_microbatch(actor.forward, actor.backward, count)

            forward_microbatch(critic.forward, batch.observations, 0, count)
            compute_critic_gradients(
                loss, batch, critic.forward.outputs, count, size, critic.backward.output_deltas
            )
            backward_microbatch(critic.forward, critic.backward, count)

        squared_norm = compute_squared_norm(actor.adam.gradient) + compute_squared_norm(critic.adam.gradient)
        for value in log_std.gradient:
            squared_norm += value * value
        scale = compute_gradient_scale(squared_norm, loss.max_grad_norm)
        for adam in (actor.adam, critic.adam, log_std):
            apply_adam(adam, learning_rate, scale)


@inline_kernel
def _gather_samples(samples: Floats, indices: Indices, columns: Floats) -> None:
    for position in range(len(indices)):
        sample = samples[indices[position]]
        for row in range(len(sample)):
            columns[row, position] = sample[row]
