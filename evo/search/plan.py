"""The client of the `Optimizer` that runs its trials, and then the finals, as jobs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from evo.config.models import SearchConfig
from evo.config.sizing import plan_total_train_steps
from evo.plans import Decision, Job, JobResult, JobSubmission
from evo.search.decisions import DECISION_ADAPTER, FinalsDecision, ProbeDecision, RoundDecision, dump_decision
from evo.search.finals_plan import FinalsPlan, is_seed_decision
from evo.search.league import League
from evo.search.optimizer import Optimizer
from evo.search.probing import build_probe_jobs, summarize_probe
from evo.search.training_runs import SAVE_CHECKPOINT, TrainingRunKey, TrainingSegment
from evo.search.trial import SEARCH_STAGE, Trial, merge_seed_results
from evo.search.workload import estimate_finals_workload, estimate_survivor_steps
from workers.environments.interface import LEAGUE
from workers.jobs.training import POLICY_ARTIFACT


class SearchPlan:
    """A `Plan`. `budgets` holds the initial value of `search.mutations`, then that of each extension."""

    def __init__(self, config: SearchConfig, budgets: Sequence[int]) -> None:
        self._config = config
        self._final_budget = budgets[-1]
        self._planned_steps = plan_total_train_steps(config, budgets[-1])
        self._optimizer = Optimizer(config, budgets)
        self.population = self._optimizer.population
        self._segments: dict[Trial, TrainingSegment] = {}
        """The training of each trial that has not been released."""
        self._untold_trials: list[Trial] = []
        self._awaited_keys: list[str] = []
        self._probe_keys: list[str] = []
        """The probe's jobs, until a round has recorded their results."""
        self._search_league = League(config)
        self._finals = FinalsPlan(config, self.population)

    @property
    def league(self) -> League:
        """The league that every learner of the newest finals seed set trains against."""
        return self._finals.league

    def decide(self, results: Mapping[str, JobResult]) -> Decision | None:
        if self._finals.is_open:
            seed_decision = self._finals.decide(results)
            if self._finals.is_open:
                return seed_decision
        while self._awaited_keys and self._awaited_keys[-1] in results:
            self._awaited_keys.pop()
        if self._awaited_keys:
            return None
        if self._probe_keys:
            metrics_by_job = {key: results[key].metrics for key in self._probe_keys}
            if probe := summarize_probe(self._config, self.population.terms, metrics_by_job):
                self._optimizer.tell_probe(probe)
        while self._untold_trials:
            trial = self._untold_trials.pop()
            self._optimizer.tell(
                trial, merge_seed_results([results[key] for key in self._list_job_keys(trial)])
            )
        decision = self._optimizer.decide()
        return None if decision is None else dump_decision(decision)

    def apply(self, decision: Decision) -> JobSubmission:
        if is_seed_decision(decision):
            return JobSubmission(self._finals.add_seeds(decision))
        search_decision = DECISION_ADAPTER.validate_python(decision)
        update = self._optimizer.apply(search_decision)
        if not isinstance(search_decision, FinalsDecision):
            self._finals.is_open = False
        if isinstance(search_decision, ProbeDecision):
            return self._submit_probe(search_decision)
        if isinstance(search_decision, RoundDecision):
            self._probe_keys = []
        for trial in update.survived:
            self._search_league.add_member(self._segments[trial])
        trials = self._optimizer.ask()
        jobs = [job for trial in trials for job in self._build_trial_jobs(trial)]
        if isinstance(search_decision, FinalsDecision):
            jobs += self._finals.start(search_decision, self._search_league)
        self._untold_trials = list(self._optimizer.due_trials)
        self._awaited_keys = [key for trial in self._untold_trials for key in self._list_job_keys(trial)]
        self._awaited_keys += self._probe_keys
        return JobSubmission(jobs, self._release_trials(update.released, trials))

    def estimate_future_steps(self) -> float:
        if self._optimizer.is_finished:
            return 0
        search_steps = max(self._planned_steps - self._optimizer.train_steps, 0)
        if self.population.finals:
            return search_steps + estimate_survivor_steps(self._config)
        return search_steps + estimate_finals_workload(self._config).steps

    def get_status_lines(self) -> list[str]:
        population = self.population
        planned_count = self._config.count_candidates(self._final_budget)
        progress = f"{min(len(population.candidates), planned_count)} of {planned_count} candidates"
        is_in_finals = self._optimizer.is_finished or self._finals.is_open
        lines = [self._finals.format_status() if is_in_finals else progress]
        for goal in self._config.goals:
            if leader := population.get_leader(goal):
                candidate, rung, fitness = leader
                lines.append(
                    f"{goal}: {candidate.id} leads rung {rung + 1} with {fitness:.4g}: {candidate.spec.key}"
                )
        return lines

    def _submit_probe(self, decision: ProbeDecision) -> JobSubmission:
        jobs = build_probe_jobs(self._config, decision)
        self._probe_keys = [job.key for job in jobs]
        self._awaited_keys += self._probe_keys
        return JobSubmission(jobs)

    def _list_job_keys(self, trial: Trial) -> list[str]:
        """Return the key of the job that reaches the rung, for each seed."""
        return list(map(self._segments[trial].get_job_key, trial.seeds))

    def _build_trial_jobs(self, trial: Trial) -> Iterator[Job]:
        config, search = self._config, self._config.search
        rung = search.rungs[trial.rung]
        run = TrainingRunKey(trial.stage, trial.spec, trial.training_opponents)
        previous = self._segments[trial.previous] if trial.previous else None
        segment = TrainingSegment(run, rung.steps, previous, self._search_league.get_pool(run))
        self._segments[trial] = segment
        artifacts = SAVE_CHECKPOINT if trial.rung + 1 < len(search.rungs) else frozenset()
        if LEAGUE in trial.training_opponents:
            artifacts |= {POLICY_ARTIFACT}
        for seed in trial.seeds:
            evaluation = run.build_evaluation_config(config, seed, rung.games, rung.game_steps)
            if trial.stage == SEARCH_STAGE:
                evaluation = replace(evaluation, terms=self.population.terms)
            yield from segment.build_jobs(
                config, seed, evaluation, artifacts, retain_checkpoint=search.inherit > 0
            )

    def _release_trials(self, released: Sequence[Trial], new_trials: Sequence[Trial]) -> list[str]:
        """Forget the `released` trials, and return the keys of the jobs whose checkpoints can be deleted."""
        # Without warm starts a checkpoint has one reader, the next job, which deletes it.
        consumed = set() if self._config.search.inherit else {trial.previous for trial in new_trials}
        keys = [key for trial in released if trial not in consumed for key in self._list_job_keys(trial)]
        for trial in released:
            del self._segments[trial]
        return keys
