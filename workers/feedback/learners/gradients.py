"""The update rules, as ascent directions of the network's outputs. Equation numbers are Sow and Taylor's.

Arguments are [trials, batch, steps], with the newest step first. Outputs and policies have a further axis of
actions. A rule sums over each window's steps, and averages over the batch.
"""

import numpy as np

from workers.arrays import Floats, Ints

MAX_IMPORTANCE_RATIO = 10.0
_MIN_PROBABILITY = 1e-12


def compute_softmax(logits: Floats) -> Floats:
    exponentials: Floats = np.exp(logits - logits.max(-1, keepdims=True))
    exponentials /= exponentials.sum(-1, keepdims=True)
    return exponentials


def encode_one_hot(actions: Ints, action_count: int) -> Floats:
    return np.equal(actions[..., None], np.arange(action_count)).astype(np.float32)


def gather_actions(outputs: Floats, actions: Ints) -> Floats:
    """Select the entries for `actions` from the last axis of `outputs`."""
    return np.asarray((outputs * encode_one_hot(actions, outputs.shape[-1])).sum(-1))


def compute_td_error(feedback: Floats, value: Floats, next_value: Floats, discount: Floats) -> Floats:
    """Return VR-COACH's advantage estimate (eq. 13). `discount` is 0 at a terminal step."""
    return feedback + discount * next_value - value


def compute_importance_ratio(probability: Floats, behavior_probability: Floats) -> Floats:
    """Return the clipped ratio of an action's current probability to its behavior probability."""
    ratio = probability / np.maximum(behavior_probability, _MIN_PROBABILITY)
    return np.asarray(np.minimum(ratio, MAX_IMPORTANCE_RATIO))


def compute_tamer_gradient(feedback: Floats, predictions: Floats, credit: Floats) -> Floats:
    """Reduce half the squared error between `feedback` and the credit-weighted sum of `predictions`."""
    error = feedback - (credit * predictions).sum(-1, keepdims=True)
    return average_over_batch(credit * error)


def compute_deep_tamer_gradient(feedback: Floats, predictions: Floats, credit: Floats) -> Floats:
    """Reduce the credit-weighted sum of each step's own squared error."""
    return average_over_batch(2 * credit * (feedback - predictions))


def compute_policy_gradient(advantage: Floats, policy: Floats, actions: Ints) -> Floats:
    """Return `advantage` times the gradient of ln pi(action) with respect to the logits (eq. 3 and 13)."""
    return average_over_batch(advantage[..., None] * (encode_one_hot(actions, policy.shape[-1]) - policy))


def compute_entropy_gradient(policy: Floats) -> Floats:
    """Return the gradient of the entropy of `policy` with respect to its logits."""
    terms: Floats = policy * np.log(np.maximum(policy, _MIN_PROBABILITY))
    return np.asarray(policy * terms.sum(-1, keepdims=True) - terms)


def average_over_batch(gradients: Floats) -> Floats:
    """Scale `gradients`, so that the backward pass's sum over the batch is a mean."""
    return gradients / np.float32(gradients.shape[1])
