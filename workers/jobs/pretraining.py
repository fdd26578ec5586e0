"""The job that trains the autoencoder on frames from a random policy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load, save

from workers.arrays import Floats, Ints
from workers.environments.interface import FRAME_SIZE, Environment, VectorEnv
from workers.feedback.pretraining import Pretraining
from workers.jobs.env_lifetime import open_envs
from workers.jobs.interface import Inputs, Output
from workers.jobs.timing import start_cpu_timer
from workers.learners.interface import DivergedError
from workers.learners.rollout import RolloutCollector
from workers.seeds import derive_seed

if TYPE_CHECKING:
    from torch import Tensor

ENCODER_ARTIFACT = "encoder"


@dataclass(frozen=True)
class Pretrain:
    environment: Environment
    opponent: str
    settings: Pretraining
    seed: int

    def run(self, inputs: Inputs) -> Output:
        get_cpu_seconds = start_cpu_timer(self.environment, self.settings)
        output = self.train_encoder(self.collect_random_frames())
        return replace(output, cpu_seconds=get_cpu_seconds())

    def train_encoder(self, frames: "Tensor") -> Output:
        from workers.feedback.autoencoder import AutoencoderHyperparameters, fit_encoder

        settings = self.settings
        hyperparameters = AutoencoderHyperparameters(
            settings.code_size, settings.epochs, settings.batch, settings.learning_rate, settings.device
        )
        try:
            encoder, reconstruction_error = fit_encoder(
                frames, hyperparameters, derive_seed(self.seed, "fitting")
            )
        except DivergedError as error:
            return Output(failure=str(error))
        files = {ENCODER_ARTIFACT: save(encoder.get_weights())}
        return Output({ENCODER_ARTIFACT: {"missed": reconstruction_error}}, files)

    def collect_random_frames(self, on_frame: Callable[[], object] = lambda: None) -> "Tensor":
        import torch

        from workers.feedback.encoder import to_frames

        description, rng = self.environment.describe(), np.random.default_rng(self.seed)
        assert description.picture
        action = 0

        def select_action(observations: Floats, actions: Ints) -> None:
            nonlocal action
            if rng.random() < 1 / self.settings.hold:
                action = int(rng.integers(description.action_spec.discrete_count))
            actions[0] = action

        shape = self.settings.frames, FRAME_SIZE, FRAME_SIZE, description.picture[2]
        frames = torch.empty(shape, dtype=torch.uint8).permute(0, 3, 1, 2)
        with open_envs(self.environment, [self.opponent], derive_seed(self.seed, "games")) as envs:
            collector = RolloutCollector(envs, description, rollout_length=1, record_observations=False)
            for frame in frames:
                collector.collect_rollout(select_action)
                frame.copy_(to_frames(envs.observations, description.picture)[0])
                on_frame()
        return frames


def wrap_with_encoder(
    envs: VectorEnv, environment: Environment, settings: Pretraining, encoder_bytes: bytes
) -> VectorEnv:
    """Wrap `envs` in the encoder stored in `encoder_bytes`, a `Pretrain` job's artifact."""
    from workers.feedback.encoder import EncodedVectorEnv, Encoder

    image_shape = environment.describe().picture
    assert image_shape
    return EncodedVectorEnv(envs, image_shape, Encoder.load(load(encoder_bytes), settings.device))
