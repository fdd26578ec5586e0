"""A job whose spec embeds its inputs, because they are outside the run directory that its driver reads."""

from dataclasses import dataclass

from workers.jobs.interface import Inputs, JobSpec, Output


@dataclass(frozen=True)
class JobWithInputs:
    spec: JobSpec
    files: Inputs

    def run(self, inputs: Inputs) -> Output:
        return self.spec.run({**self.files, **inputs})
