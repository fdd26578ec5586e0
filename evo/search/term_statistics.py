"""What random play and the evaluations so far have shown about the magnitude of each term."""

from collections.abc import Sequence

from evo.search.decisions import ProbeResult, TermSample

EVENT_SCALE = 1.0
"""The scale of a term that has never occurred: one event of size 1."""


class TermStatistics:
    def __init__(self, terms: tuple[str, ...] = (), discount: float = 0.0) -> None:
        self.terms = terms
        self.probe_samples: dict[str, list[TermSample]] = {}
        """The episodes of random play, by goal."""
        self._horizon = 1 / (1 - discount)
        self._probe_scales: tuple[float, ...] = ()
        self._evaluation_scales: list[float] = []
        """The largest estimate from any episode's totals. Like `_probe_scales`, empty until measured."""

    def add_probe(self, probe: ProbeResult) -> None:
        self._probe_scales, self.probe_samples = probe.scales, probe.samples
        for samples in probe.samples.values():
            for sample in samples:
                self.add_totals(sample.term_totals, sample.episode_steps)

    def add_totals(self, totals: Sequence[float], episode_steps: float) -> None:
        if totals:
            discounted_fraction = min(self._horizon / episode_steps, 1)
            self._evaluation_scales = [
                max(scale, abs(total) * discounted_fraction, min(abs(total), EVENT_SCALE))
                for scale, total in zip(self._evaluation_scales or [0.0] * len(totals), totals, strict=True)
            ]

    def compute_scales(self) -> tuple[float, ...]:
        """Return each term's contribution to the discounted return at weight 1. Empty until measured."""
        estimates = self._evaluation_scales or [0.0] * len(self._probe_scales)
        if not self._probe_scales:
            return tuple(estimate or EVENT_SCALE for estimate in estimates)
        return tuple(
            scale or max(estimate, EVENT_SCALE)
            for scale, estimate in zip(self._probe_scales, estimates, strict=True)
        )

    def list_zero_terms(self) -> list[str]:
        probe_scales = self._probe_scales or [0.0] * len(self.terms)
        measured = zip(self.terms, probe_scales, self._evaluation_scales, strict=False)
        return [term for term, *scales in measured if not any(scales)]
