"""A stored reward search."""

from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property

from safetensors.numpy import load

from evo.config.external import ExternalAlgorithm
from evo.config.loading import load_search_config, read_search_config
from evo.config.models import SearchConfig
from evo.errors import InputError
from evo.paths import PathName
from evo.plans import JobResult
from evo.results.candidate_status import get_candidate_status, list_rung_decisions
from evo.results.diagnosis import diagnose_goal
from evo.results.evaluations import EVALUATION, EvaluationRequests, read_evaluation_requests
from evo.results.finals import (
    FinalsResult,
    GoalResults,
    compute_goal_results,
    list_finalist_scores,
    list_fitness_metrics,
    spec_to_json,
)
from evo.results.search_tables import build_search_tables
from evo.results.stored_run import Json, RunStatus, StoredRun
from evo.results.tables import Table
from evo.search.decisions import DECISION_ADAPTER, RungDecision
from evo.search.finals import EvaluationTarget
from evo.search.finals_plan import is_seed_decision
from evo.search.league import League
from evo.search.plan import SearchPlan
from evo.search.population import Candidate, Population
from workers.arrays import StateDict
from workers.environments.interface import LEAGUE
from workers.jobs.recording import RECORDING_ARTIFACT, Recording
from workers.jobs.training import POLICY_ARTIFACT, TRACE_ARTIFACT
from workers.learners.function.settings import FunctionAlgorithm
from workers.suggestions import format_unknown_name


class Run(StoredRun):
    """A reward search."""

    def __init__(self, path: PathName) -> None:
        super().__init__(path)
        self.config = read_search_config(self._state.header.config)
        self.population = Population(self.config)
        for decision in self._state.decisions:
            if not is_seed_decision(decision):
                self.population.apply(DECISION_ADAPTER.validate_python(decision))

    def __repr__(self) -> str:
        return f"<Run {self.location}: {self.status}, {len(self.population.candidates)} candidates>"

    @property
    def status(self) -> RunStatus:
        """An `evo.Search` has no driver: it is running until its last trial is told."""
        status, is_external = super().status, isinstance(self.config.learner, ExternalAlgorithm)
        return "running" if status == "interrupted" and is_external else status

    def load_executable_config(self) -> SearchConfig:
        """Return a config that can build jobs and policies. Unlike `config`, it executes the plug-in."""
        return load_search_config(self._state.header.config)

    def build_league(self, config: SearchConfig) -> League:
        """Return the league that the newest finals trained against. `config` must be the executable one."""
        if not any(LEAGUE in opponents for opponents in config.group_goals_by_opponents()):
            return League(config)
        search = SearchPlan(config, self._state.header.budgets)
        for decision in self._state.decisions:
            search.apply(decision)
        return search.league

    @property
    def extension_index(self) -> int:
        """1 for a run that was never extended, plus 1 for each extension."""
        return len(self._state.header.budgets)

    @cached_property
    def evaluation_requests(self) -> EvaluationRequests:
        return read_evaluation_requests(self.get_analysis_directory(EVALUATION))

    @cached_property
    def goal_results(self) -> dict[str, GoalResults]:
        """The typed finals results of each goal."""
        return {
            name: compute_goal_results(
                self.config,
                self.population,
                self._finals_results,
                name,
                self.evaluation_requests,
                is_searching=not self._is_search_over,
            )
            for name in self.config.goals
        }

    @cached_property
    def goals(self) -> dict[str, Json]:
        """Each goal's survivors and baselines once finals have begun, and its leader until then, as JSON."""
        return {name: self._goal_to_json(name) for name in self.config.goals}

    @cached_property
    def candidates(self) -> list[Json]:
        return [self._candidate_to_json(candidate) for candidate in self.population.candidates.values()]

    def summary(self) -> Json:
        """Return what `evo show --json` prints."""
        return {
            **self._get_status_fields(self.config.environment),
            "budget": {
                "train_steps": self.config.search.total_timesteps,
                **self.config.finals.model_dump(mode="json"),
                "max_seeds": self.config.finals.seed_limit,
            },
            "goals": self.goals,
            "candidates": self.candidates,
            "cost": self.cost,
        }

    def candidate(self, name: str) -> Json:
        """Return the details of a candidate, given its id or the name of a goal that it leads."""
        candidate = self._find_candidate(name)
        ancestry, ancestor = [], candidate
        while ancestor.parent:
            ancestor = self.population.candidates[ancestor.parent]
            ancestry.append({"id": ancestor.id, **spec_to_json(ancestor.spec)})
        return {
            **self._candidate_to_json(candidate),
            "ancestry": ancestry,
            "goals": {
                goal: get_candidate_status(
                    self.config, self.population, candidate, goal, is_search_over=self._is_search_over
                )
                for goal in self.config.goals
            },
            "rungs": [self._decision_to_json(*entry) for entry in list_rung_decisions(candidate)],
            "verdicts": [self._decision_to_json(*entry) for entry in candidate.rung_decisions],
            "finals": {
                goal: score
                for goal in self.goals
                for score in list_finalist_scores(self.goals[goal])
                if score["id"] == candidate.id
            },
        }

    def tables(self) -> dict[str, Table]:
        return build_search_tables(self.config, self.population, self.goals, self.candidates)

    def weights(self, goal: str, *, place: int = 0, seed: int = 0, candidate: str | None = None) -> StateDict:
        """Return the policy weights that a survivor trained in finals, with the fitness `by_seed[seed]`.

        `place` indexes the goal's survivors, then its earlier survivors. `candidate` selects one by id.
        """
        if isinstance(learner := self.config.learner, FunctionAlgorithm | ExternalAlgorithm):
            raise InputError(f"{self.location} has no weights: {learner.explain_missing_weights()}")
        return self._load_arrays(goal, candidate or place, seed, POLICY_ARTIFACT)

    def trace(self, goal: str, *, place: int = 0, candidate: str | None = None) -> StateDict:
        """Return, by opponent, the start of one evaluation episode of a survivor, as [steps, features]."""
        return self._load_arrays(goal, candidate or place, 0, TRACE_ARTIFACT)

    def load_recording(self, goal: str, name: str) -> Recording | None:
        """Return the rendered episode of the finalist or baseline `name`, if finals have recorded one."""
        results = self.goal_results[goal]
        for result in [*results.finalists, *results.baselines.values()]:
            job_result = self.results.get(result.policy_keys[0])
            if result.target.name == name and job_result and RECORDING_ARTIFACT in job_result.files:
                return Recording.from_arrays(load(self.read_artifact(job_result.key, RECORDING_ARTIFACT)))
        return None

    def list_finalists(self, goal: str) -> list[EvaluationTarget]:
        """Return the goal's survivors, then its earlier ones, each on its newest completed seed set."""
        return [finalist.target for finalist in self.goal_results[goal].finalists]

    def find_evaluated_results(self, id: str) -> dict[str, FinalsResult]:
        """Return the results of the reward that `evo evaluate` named `id`, by goal."""
        return {
            goal: result
            for goal, results in self.goal_results.items()
            for request, result in results.evaluated
            if request.id == id
        }

    def read_artifact(self, key: str, name: str) -> bytes:
        if key in self.results:
            return super().read_artifact(key, name)
        return self.get_analysis_directory(EVALUATION).blobs.get(self._finals_results[key].files[name])

    @cached_property
    def _finals_results(self) -> Mapping[str, JobResult]:
        """The results of the run's own jobs, and of those that `evo evaluate` has added."""
        return ChainMap(self.results, self.read_analysis_results(EVALUATION))

    @property
    def _is_search_over(self) -> bool:
        return len(self.population.finals) == self.extension_index

    def _goal_to_json(self, name: str) -> Json:
        keys = {"fitness", "direction", "opponents", "held_out"}
        settings, results = self.config.goals[name], self.goal_results[name]
        goal = {
            **settings.model_dump(mode="json", include=keys),
            "fitness_metrics": list_fitness_metrics(settings),
            **results.to_json(),
        }
        if not self._is_search_over:
            return {**goal, "diagnosis": None, "leader": self._leader_to_json(name)}
        if self.config.finals.seed_limit > self.config.finals.seeds and not self._state.is_finished:
            # Added seeds may still decide an open verdict.
            return {**goal, "diagnosis": None}
        return {**goal, "diagnosis": diagnose_goal(self.config, self.population, name, results)}

    def _leader_to_json(self, goal: str) -> Json | None:
        if (leader := self.population.get_leader(goal)) is None:
            return None
        candidate, rung, fitness = leader
        return {"id": candidate.id, **spec_to_json(candidate.spec), "rung": rung + 1, "fitness": fitness}

    def _candidate_to_json(self, candidate: Candidate) -> Json:
        active_goals = [
            goal for goal, ids in self.population.active_candidates.items() if candidate.id in ids
        ]
        if active_goals:
            state = "survivor" if self._is_search_over else "alive"
        else:
            has_failed = any(decision.outcome == "failed" for _, decision in candidate.rung_decisions)
            state = "failed" if has_failed else "eliminated"
        return {
            "id": candidate.id,
            **spec_to_json(candidate.spec),
            "parent": candidate.parent,
            "state": state,
            "round": candidate.created_round,
            "wanted_by": active_goals,
        }

    def _decision_to_json(self, round_index: int, decision: RungDecision) -> Json:
        return {
            "goal": decision.goal,
            "round": round_index,
            "rung": decision.rung + 1,
            "steps": self.config.search.rungs[decision.rung].steps,
            "fitness": decision.fitness,
            "by_seed": list(decision.by_seed),
            "outcome": decision.outcome,
            "reason": decision.reason,
        }

    def _find_candidate(self, name: str) -> Candidate:
        candidates = self.population.candidates
        if name in candidates:
            return candidates[name]
        if name in self.config.goals:
            if leader := self.population.get_leader(name):
                return leader[0]
            raise InputError(f'No candidate has a score for "{name}" yet.')
        if self.find_evaluated_results(name):
            raise InputError(
                f"{name} is a reward of `evo evaluate`, which has no search history. "
                "`evo show` without an id has its results."
            )
        ids = f"an id from c0 to c{len(candidates) - 1}"
        raise InputError(
            f"{self.location}: {format_unknown_name('candidate', name, [*self.config.goals, ids])}"
        )

    def _load_arrays(self, goal: str, finalist: int | str, seed: int, artifact: str) -> StateDict:
        """Load an artifact of `finalist`: an id, or an index into `GoalResults.finalists`."""
        if goal not in self.config.goals:
            raise InputError(format_unknown_name("goal", goal, self.config.goals))
        results = self.goal_results[goal]
        matches = [result for _, result in results.evaluated if finalist == result.target.name] + [
            result
            for index, result in enumerate(results.finalists)
            if finalist in (index, result.target.name)
        ]
        keys = [key for result in matches for key in result.policy_keys]
        job_result = self._finals_results.get(keys[seed]) if 0 <= seed < len(keys) else None
        if job_result is None or artifact not in job_result.files:
            raise InputError(
                f'{self.location} has no {artifact} for survivor {finalist} of "{goal}" '
                f"on finals seed {seed}."
            )
        return load(self.read_artifact(job_result.key, artifact))
