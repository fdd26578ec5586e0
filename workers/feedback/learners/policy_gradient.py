"""The base class of plug-in learners, whose objectives torch differentiates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workers.feedback.learners.fixed_delay import FixedDelayLearner
from workers.feedback.learners.history import Timesteps
from workers.feedback.networks.torch_network import TorchBatchedNetwork


class PolicyLearner(FixedDelayLearner):
    """A subclass defines `settle`, with `network.gradient`, `ascent.step`, `history` and these methods."""

    network: TorchBatchedNetwork

    def log_probability(self, timesteps: Timesteps) -> Tensor:
        """Return the differentiable log probability of the actions taken at `timesteps`."""
        log_policy = self.network(self.floats(self.read_inputs(timesteps))).log_softmax(-1)
        actions = torch.tensor(self.history.read("actions", timesteps), dtype=torch.int64)
        return log_policy.gather(-1, actions[..., None])[..., 0]

    def floats(self, array: NDArray[Any]) -> Tensor:
        """Return a float32 copy of `array`."""
        return torch.from_numpy(np.array(array, np.float32, order="C"))

    def _create_network(self, sizes: Sequence[int], seed: int) -> TorchBatchedNetwork:
        device = self.settings.get_requested_device()
        return TorchBatchedNetwork(sizes, trials=self._trial_count, seed=seed, device=device)
