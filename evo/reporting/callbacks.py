"""Converts committed journal records to events, and delivers them to the user's callbacks."""

import copy
import logging
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evo.config.loading import AnyConfig
from evo.config.models import SearchConfig
from evo.errors import InputError
from evo.plans import Decision, Plan
from evo.reporting import events
from evo.results.run import Run
from evo.results.search_tables import list_finals_scores
from evo.results.study import Study
from evo.search.decisions import DECISION_ADAPTER, RoundDecision
from evo.search.finals_plan import is_seed_decision
from evo.search.plan import SearchPlan
from evo.storage.records import CompletionRecord, DecisionRecord, Record, StartRecord
from workers.plugins import format_error

log = logging.getLogger(__name__)


class CallbackList:
    """Calls each callback in turn. One that raises is reported once, and still gets later events."""

    def __init__(self, callbacks: Iterable[events.Callback]) -> None:
        self._callbacks = list(callbacks) if isinstance(callbacks, Iterable) else []
        if not (isinstance(callbacks, Iterable) and all(map(callable, self._callbacks))):
            raise InputError(
                f"callbacks must be a list of functions that take an event, not {reprlib.repr(callbacks)}."
            )
        self._reported_indices: set[int] = set()

    def send_events(self, new_events: Iterable[events.Event]) -> None:
        """Without callbacks, `new_events` is not iterated, so a generator costs nothing."""
        for event in new_events if self._callbacks else ():
            for index, callback in enumerate(self._callbacks):
                try:
                    callback(event)
                except (Exception, SystemExit) as error:
                    self._report_error(index, event, error)

    @contextmanager
    def report_stop(self) -> Iterator[None]:
        """Send `RunStopped` if the block raises."""
        try:
            yield
        except BaseException as error:
            self.send_events([events.RunStopped(error)])
            raise

    def _report_error(self, index: int, event: events.Event, error: BaseException) -> None:
        if index not in self._reported_indices:
            self._reported_indices.add(index)
            callback = self._callbacks[index]
            log.error(
                "The callback %s failed on %s: %s\nThe run continues, and its later errors are not shown.",
                getattr(callback, "__name__", type(callback).__name__),
                type(event).__name__,
                format_error(error),
            )


@dataclass(frozen=True)
class RecordConverter:
    """Events hold copies of mutable values, so that a callback cannot change the run."""

    path: Path
    config: AnyConfig
    plan: Plan
    is_resumed: bool

    def iterate_events(self, records: Sequence[Record]) -> Iterator[events.Event]:
        for record in records:
            match record:
                case StartRecord():
                    yield events.RunStarted(self.path, copy.deepcopy(record.header.config), self.is_resumed)
                case CompletionRecord(result=result):
                    metrics = {opponent: dict(values) for opponent, values in result.metrics.items()}
                    yield events.JobFinished(
                        result.key, metrics, result.failure, result.train_steps, result.cpu_seconds
                    )
                case DecisionRecord() if not is_seed_decision(record.decision):
                    yield from self._iterate_candidate_events(record.decision)

    def _iterate_candidate_events(self, stored_decision: Decision) -> Iterator[events.Event]:
        if not (isinstance(self.plan, SearchPlan) and isinstance(self.config, SearchConfig)):
            return
        round_decision = DECISION_ADAPTER.validate_python(stored_decision)
        for decision in round_decision.verdicts if isinstance(round_decision, RoundDecision) else ():
            spec = self.plan.population.candidates[decision.candidate].spec
            subject = (
                decision.candidate,
                spec.reward,
                copy.deepcopy(dict(spec.hyperparameters)),
                decision.goal,
                decision.rung + 1,
                self.config.search.rungs[decision.rung].steps,
            )
            if decision.fitness is not None:
                yield events.CandidateScored(*subject, decision.fitness, decision.by_seed)
            if decision.outcome == "promoted":
                yield events.CandidatePromoted(*subject)
            elif decision.is_elimination:
                yield events.CandidateEliminated(*subject, decision.reason, decision.outcome == "failed")


def iterate_result_events(run: Run | Study) -> Iterator[events.Event]:
    """Yield the last events of a run. Finals may add seeds until then, so no result is final earlier."""
    if isinstance(run, Study):
        for name, score in run.learners.items():
            yield events.LearnerScored(name, score["mean"], score["low"], score["high"], score.get("failure"))
    else:
        for score in list_finals_scores(run.goals):
            yield events.FinalsScored(
                goal=score["goal"],
                name=score["id"],
                is_baseline=score["role"] == "control",
                reward=score["reward"],
                hyperparameters=copy.deepcopy(score.get("hyperparameters") or {}),
                mean=score["mean"],
                low=score["low"],
                high=score["high"],
                by_seed=tuple(score.get("by_seed", ())),
                verdicts={name: entry["verdict"] for name, entry in score.get("versus", {}).items()},
                failure=score.get("failure"),
            )
    yield events.RunFinished(run)
