"""The likely causes when no survivor of a goal beats the untrained baselines, from the run's results."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property

from evo.config.models import SearchConfig
from evo.formatting import format_count, format_fitness, format_interval
from evo.results.candidate_status import list_rung_decisions
from evo.results.finals import FinalsResult, GoalResults, list_fitness_metrics
from evo.results.stored_run import Json
from evo.search.decisions import RungDecision
from evo.search.finals import STANDARD_BASELINE
from evo.search.population import Population
from workers.jobs.baselines import BASELINES

MIN_CAPPED_FRACTION = 0.5
MIN_FAILED_FRACTION = 0.5


@dataclass(frozen=True)
class Cause:
    code: str
    evidence: str
    advice: str


def diagnose_goal(
    config: SearchConfig, population: Population, goal_name: str, results: GoalResults
) -> Json | None:
    """Return None if a survivor beats the untrained baselines, or if finals cannot tell that yet."""
    diagnosis = _Diagnosis(config, population, goal_name, results)
    is_pending = any(result.score.is_pending for result in [*results.survivors, *results.baselines.values()])
    if is_pending or not diagnosis.untrained or any(map(diagnosis.beats_untrained, diagnosis.survivors)):
        return None
    return {
        "headline": f"No survivor beats {' and '.join(diagnosis.untrained)}",
        "causes": [asdict(cause) for cause in diagnosis.iterate_causes()],
    }


class _Diagnosis:
    def __init__(
        self, config: SearchConfig, population: Population, goal_name: str, results: GoalResults
    ) -> None:
        self._config, self._population, self._goal_name = config, population, goal_name
        self._sign, self._has_survivors = config.goals[goal_name].sign, bool(results.survivors)
        # An undefined fitness, such as 0/0 for `idle`, leaves a result without values.
        self._baselines = {name: entry for name, entry in results.baselines.items() if entry.score.has_values}
        self._standard = self._baselines.get(STANDARD_BASELINE)
        self.untrained = {name: result for name, result in self._baselines.items() if name in BASELINES}
        self.survivors = [result for result in results.survivors if result.score.has_values]

    def beats_untrained(self, result: FinalsResult) -> bool:
        return all(self._is_better(result, baseline) for baseline in self.untrained.values())

    def iterate_causes(self) -> Iterator[Cause]:
        """Yield each cause that the results support, the most specific first."""
        yield from self._check_failures()
        if not self.survivors:
            return
        yield from self._check_truncation()
        results = [*self.survivors, *self._baselines.values()]
        if len({fitness for result in results for fitness in result.score.by_seed}) == 1:
            yield self._describe_constant_fitness()
            return
        yield from self._check_zero_metrics(results)
        yield from self._check_search_ties()
        # A lead that `zero` matches is not due to the reward.
        is_ahead = all(
            self._get_mean(self._survivor) > self._get_mean(result)
            for name, result in self._baselines.items()
            if name != STANDARD_BASELINE
        )
        if self._standard and self.beats_untrained(self._standard):
            if not is_ahead or self._is_better(self._standard, self._survivor):
                yield self._describe_search_space(self._standard)
        elif rising_curve := self._find_rising_curve():
            yield rising_curve
        elif not is_ahead or self._standard:
            yield self._describe_no_learning()
        yield from [self._describe_wide_interval()] if is_ahead else self._check_idle()

    def _check_failures(self) -> Iterator[Cause]:
        failed_count = sum(
            any(decision.outcome == "failed" for decision in history) for history in self._rung_histories
        )
        if failed_count and (
            failed_count > MIN_FAILED_FRACTION * len(self._rung_histories) or not self._has_survivors
        ):
            yield Cause(
                "candidates_failed",
                f"{failed_count:,} of {len(self._rung_histories):,} candidates failed in the search.",
                "`evo show RUN ID` prints a failed candidate's error. If rewards or weights were not finite, "
                "narrow `space`; if the fitness was undefined, change "
                f"`goals.{self._goal_name}.fitness`.",
            )
        if self._has_survivors and not self.survivors:
            yield Cause(
                "survivors_failed",
                "Every survivor failed in finals.",
                "`evo show RUN ID` prints its error. More `search.seeds` make it likelier that the search "
                "eliminates a candidate that fails on only some seeds.",
            )

    def _check_truncation(self) -> Iterator[Cause]:
        if (capped := self._survivor.mean_metrics["capped"]) >= MIN_CAPPED_FRACTION:
            yield Cause(
                "episodes_truncated",
                f"The evaluation truncated {capped:.0%} of {self._survivor.target.name}'s episodes at "
                f"{self._config.finals.game_steps:,} steps.",
                "If the goal takes longer than that, raise `finals.game_steps` and `game_steps` in "
                "`search.rungs`.",
            )

    def _describe_constant_fitness(self) -> Cause:
        return Cause(
            "constant_fitness",
            f"Every survivor and baseline scored exactly {format_fitness(self._survivor.score.by_seed[0])} "
            "on every seed: either no policy reached the goal, or the fitness does not depend on the policy.",
            f"Check `goals.{self._goal_name}.fitness`. If it is right, add a metric of partial progress to "
            "it, add dense terms to `space`, or raise the steps in `search.rungs`.",
        )

    def _check_zero_metrics(self, results: list[FinalsResult]) -> Iterator[Cause]:
        names = [
            name
            for name in list_fitness_metrics(self._config.goals[self._goal_name])
            if all(result.mean_metrics[name] == 0 for result in results)
        ]
        if names:
            yield Cause(
                "metric_always_zero",
                f"The mean of {' and of '.join(names)} was 0 for every survivor and baseline.",
                "If that is the goal, no policy reached it: add dense terms to `space`, raise the steps in "
                "`search.rungs`, or check the metric's definition.",
            )

    def _check_search_ties(self) -> Iterator[Cause]:
        first_scores = [
            decision.fitness
            for history in self._rung_histories
            for decision in history
            if decision.rung == 0 and decision.fitness is not None
        ]
        if len(first_scores) > 1 and len(set(first_scores)) == 1:
            yield Cause(
                "search_tied",
                f"All {len(first_scores):,} candidates with a score at rung 1 scored exactly "
                f"{format_fitness(first_scores[0])} there, so that rung could not rank them.",
                "Raise the steps of the first rung in `search.rungs`.",
            )

    def _describe_wide_interval(self) -> Cause:
        name, baseline = next(
            (name, result)
            for name, result in self.untrained.items()
            if not self._is_better(self._survivor, result)
        )
        difference = self._survivor.compute_difference(baseline)
        return Cause(
            "wide_interval",
            f"{self._survivor.target.name} has a better mean than {name}, but the 95% interval of the "
            f"difference includes 0: {format_interval(difference.to_json())}.",
            "Add seeds with `evo evaluate RUN --seeds N`, or raise `finals.max_seeds` or `finals.games`.",
        )

    def _describe_search_space(self, standard: FinalsResult) -> Cause:
        return Cause(
            "search_space",
            f"The standard reward does beat them ({format_fitness(standard.score.interval.mean)}) with the "
            "same learner and steps, so the search did not find a reward as good.",
            "Check that `space` contains the standard reward's terms and weights. If it does, raise "
            "`search.population`, `search.mutations` or `search.seeds`.",
        )

    def _find_rising_curve(self) -> Cause | None:
        """Compare the end of each learning curve with its middle, paired by seed."""
        for result in filter(None, [self._survivor, self._standard]):
            steps = list(result.curve)
            if len(steps) < 2:
                continue
            middle_steps = steps[len(steps) // 2 - 1]
            middle, end = result.curve[middle_steps], result.curve[steps[-1]]
            if end.compute_difference(middle).get_verdict(self._sign) == "better":
                return Cause(
                    "still_improving",
                    f"{result.target.name} was still improving, from {format_fitness(middle.interval.mean)} "
                    f"at {format_count(middle_steps)} steps to {format_fitness(end.interval.mean)} at "
                    f"{format_count(steps[-1])}.",
                    "Train for longer: raise the steps in `search.rungs`.",
                )
        return None

    def _describe_no_learning(self) -> Cause:
        steps, goal = format_count(self._config.search.total_timesteps), self._config.goals[self._goal_name]
        subject = (
            "The standard reward did not beat them either" if self._standard else "No survivor beat them"
        )
        curves = "no learning curve was clearly improving"
        advice = "Raise the steps in `search.rungs` severalfold, or change `learner`."
        if self._config.finals.checkpoints == 1:
            curves = "one evaluation cannot show a trend"
            advice += " With `finals.checkpoints` above 1, curves show whether more steps would help."
        if goal.standard is None:
            advice += f" Set `goals.{self._goal_name}.standard` to test whether the learner or `space` fails."
        return Cause("no_learning", f"{subject} in {steps} steps, and {curves}.", advice)

    def _check_idle(self) -> Iterator[Cause]:
        idle, random = self.untrained.get("idle"), self.untrained.get("random")
        best_mean = max(map(self._get_mean, [*self.survivors, *self._baselines.values()]))
        if idle and random and self._is_better(idle, random) and self._get_mean(idle) == best_mean:
            yield Cause(
                "idle_is_best",
                f"No policy has a better mean than idle ({format_fitness(idle.score.interval.mean)}).",
                f"Check that a successful policy would score better on `goals.{self._goal_name}.fitness`. "
                "If not, doing nothing is optimal: weigh success more, or costs less.",
            )

    @cached_property
    def _survivor(self) -> FinalsResult:
        return max(self.survivors, key=self._get_mean)

    @cached_property
    def _rung_histories(self) -> list[list[RungDecision]]:
        """The rung decisions of each candidate that was trained for the goal."""
        histories = (
            [decision for _, decision in list_rung_decisions(candidate) if decision.goal == self._goal_name]
            for candidate in self._population.candidates.values()
        )
        return list(filter(None, histories))

    def _get_mean(self, result: FinalsResult) -> float:
        """Return the mean fitness, with the sign that makes higher better."""
        return self._sign * result.score.interval.mean

    def _is_better(self, result: FinalsResult, other: FinalsResult) -> bool:
        return result.compute_difference(other).get_verdict(self._sign) == "better"
