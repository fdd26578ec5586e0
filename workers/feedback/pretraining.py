"""The `encoder` section of a study's config."""

from dataclasses import replace
from importlib import import_module
from typing import Annotated

from pydantic import Field

from workers.devices import Device
from workers.environments.interface import Description
from workers.settings import Component, Count, Number


class Pretraining(Component):
    """A convolutional autoencoder, trained once on a random policy's frames. Learners see its latents."""

    frames: Annotated[Count, Field(ge=100, le=1_000_000)] = 20_000
    """The number of frames to collect with a random policy."""
    hold: Annotated[Count, Field(le=1_000)] = 1
    """The mean number of steps for which a random action repeats. Higher values explore further."""
    epochs: Annotated[Count, Field(le=1_000)] = 3
    batch: Annotated[Count, Field(le=4096)] = 32
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 0.001
    """Adam's initial learning rate. It decays linearly to 0."""
    code_size: Annotated[Count, Field(le=256)] = 100
    device: Device = "auto"

    def get_requested_device(self) -> Device:
        return self.device

    def preload(self) -> None:
        import_module("workers.feedback.autoencoder")

    def describe(self, description: Description) -> Description:
        return replace(description, observation_size=self.code_size, picture=None)
