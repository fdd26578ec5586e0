"""Encoder pretraining: a mirrored decoder reconstructs frames from their latents."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from workers.devices import Device, prepare_torch_device
from workers.feedback.encoder import DENSE_SIZE, FEATURE_MAP_SHAPE, Encoder
from workers.learners.interface import DivergedError
from workers.networks.interface import CONVOLUTIONS

VALIDATION_FRACTION = 0.05
# Added to each variance as a fraction of the mean variance, so that whitening does not amplify noise.
WHITENING_FLOOR = 0.01
_BACKGROUND_FRAMES = 256
_WHITENING_FRAMES = 4096
_INFERENCE_BATCH_SIZE = 256


@dataclass(frozen=True)
class AutoencoderHyperparameters:
    latent_size: int
    epochs: int
    batch_size: int
    learning_rate: float
    device: Device


class Autoencoder(nn.Module):
    def __init__(self, channels: int, latent_size: int) -> None:
        super().__init__()
        self.encoder = Encoder(channels, latent_size)
        layers: list[nn.Module] = []
        for out_channels, kernel, stride in CONVOLUTIONS:
            layers = [nn.LeakyReLU(), nn.ConvTranspose2d(out_channels, channels, kernel, stride), *layers]
            channels = out_channels
        dense = (
            nn.Linear(latent_size, DENSE_SIZE),
            nn.LeakyReLU(),
            nn.Linear(DENSE_SIZE, math.prod(FEATURE_MAP_SHAPE)),
        )
        self.decoder = nn.Sequential(*dense, nn.Unflatten(1, FEATURE_MAP_SHAPE), *layers)

    def compute_loss(self, frames: Tensor) -> Tensor:
        foreground = self.encoder.extract_foreground(frames)
        return nn.functional.mse_loss(self.decoder(self.encoder.encode_foreground(foreground)), foreground)


def fit_encoder(frames: Tensor, settings: AutoencoderHyperparameters, seed: int) -> tuple[Encoder, float]:
    """Return the trained encoder, and its reconstruction error on the normalized validation frames."""
    device = prepare_torch_device(settings.device)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Autoencoder(frames.shape[1], settings.latent_size)
        validation_indices, training_indices = torch.randperm(len(frames)).tensor_split(
            [round(VALIDATION_FRACTION * len(frames))]
        )
        _fit_background(model.encoder, frames[training_indices[:_BACKGROUND_FRAMES]].float())
        model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        _train_model(model, frames, training_indices, settings)
    with torch.no_grad():
        losses = [
            float(model.compute_loss(frames[chunk])) * len(chunk)
            for chunk in torch.split(validation_indices, _INFERENCE_BATCH_SIZE)
        ]
        if not math.isfinite(sum(losses)):
            raise DivergedError("The autoencoder diverged. Lower encoder.learning_rate")
        chunks = torch.split(training_indices[:_WHITENING_FRAMES], _INFERENCE_BATCH_SIZE)
        _whiten_layer(model.encoder.code, torch.cat([model.encoder(frames[chunk]) for chunk in chunks]))
    return model.encoder, sum(losses) / len(validation_indices)


def _fit_background(encoder: Encoder, sample: Tensor) -> None:
    encoder.background.copy_(sample.median(dim=0).values)
    encoder.spread.copy_(encoder.extract_foreground(sample).square().mean().sqrt().clamp(min=1))


def _train_model(
    model: Autoencoder, frames: Tensor, training_indices: Tensor, settings: AutoencoderHyperparameters
) -> None:
    epochs = (training_indices[torch.randperm(len(training_indices))] for _ in range(settings.epochs))
    batches = (batch for epoch in epochs for batch in torch.split(epoch, settings.batch_size))
    update_count = settings.epochs * math.ceil(len(training_indices) / settings.batch_size)
    optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate, fused=True)
    for update, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - update / update_count)
        optimizer.zero_grad()
        torch.autograd.backward(model.compute_loss(frames[batch]))
        optimizer.step()


def _whiten_layer(layer: nn.Linear, latents: Tensor) -> None:
    """Fold PCA whitening of `latents` into `layer`, so that small objects affect the learner too."""
    variances, directions = torch.linalg.eigh(latents.T.cov().reshape(latents.shape[1], -1).double())
    whitening = (directions / (variances + WHITENING_FLOOR * variances.mean() + 1e-12).sqrt()).T.float()
    layer.weight.copy_(whitening @ layer.weight)
    layer.bias.copy_(whitening @ (layer.bias - latents.mean(dim=0)))
