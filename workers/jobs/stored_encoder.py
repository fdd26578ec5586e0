"""The job that supplies an encoder that is already trained, in place of `Pretrain`."""

from dataclasses import dataclass, field

from workers.jobs.interface import Inputs, Metrics, Output
from workers.jobs.pretraining import ENCODER_ARTIFACT


@dataclass(frozen=True)
class SupplyEncoder:
    content: bytes = field(repr=False)
    metrics: Metrics
    """Those of the `Pretrain` job that produced `content`."""

    def run(self, inputs: Inputs) -> Output:
        return Output(self.metrics, {ENCODER_ARTIFACT: self.content})
