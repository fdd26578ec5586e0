"""The pool of past survivors that plays as the opponent `league`."""

from collections import defaultdict

from evo.config.models import SearchConfig
from evo.search.training_runs import TrainingRunKey, TrainingSegment
from evo.search.trial import TrainingOpponents
from workers.environments.interface import LEAGUE
from workers.environments.wrappers.time_aware import uses_timestep


class League:
    def __init__(self, config: SearchConfig) -> None:
        self._config = config
        self._pools: dict[tuple[TrainingOpponents, bool], list[TrainingSegment]] = defaultdict(list)

    def add_member(self, segment: TrainingSegment) -> None:
        """Add a survivor of a rung. A full pool evicts its least trained member; of equals, the oldest."""
        pool = self._get_mutable_pool(segment.training_run)
        pool[:] = sorted([segment, *pool], key=lambda member: -member.stop)[: self._config.search.league]

    def copy(self) -> "League":
        league = League(self._config)
        league._pools.update({key: list(pool) for key, pool in self._pools.items()})
        return league

    def get_pool(self, training_run: TrainingRunKey) -> tuple[TrainingSegment, ...]:
        return tuple(self._get_mutable_pool(training_run))

    def _get_mutable_pool(self, training_run: TrainingRunKey) -> list[TrainingSegment]:
        """Members get the learner's observations, so rewards that use the timestep have their own pool."""
        if LEAGUE not in training_run.training_opponents:
            return []
        is_time_aware = uses_timestep(self._config.environment.describe(), training_run.reward)
        return self._pools[training_run.training_opponents, is_time_aware]
