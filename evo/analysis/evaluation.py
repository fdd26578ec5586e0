"""`evo.evaluate`: more rewards, or more seeds, in the finals of a finished search."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

from pydantic import TypeAdapter, ValidationError

from evo.analysis.runner import (
    AnalysisRunner,
    format_flags,
    require_finished_search,
    select_goals,
    validate_seed_count,
)
from evo.analysis.stored_results import write_results_file
from evo.config.validation_errors import format_validation_errors
from evo.errors import InputError
from evo.execution.options import ExecutionOptions
from evo.formatting import format_quantity
from evo.results.evaluations import EVALUATION, REQUESTS_FILE, read_evaluation_requests
from evo.results.loader import RunPath
from evo.results.run import Run
from evo.results.stored_run import Json
from evo.search.finals import STANDARD_BASELINE, EvaluationTarget, build_target, build_target_jobs
from evo.spaces.candidate import CandidateSpec
from evo.storage.mirror.background import update_mirror
from workers.formulas.formula import FormulaError
from workers.formulas.parsing import check_names, parse
from workers.formulas.text import RewardExpression

RewardSpecs = Mapping[CandidateSpec, str | None]
"""The specs to train for one goal, each with the survivor or baseline whose hyperparameters it has."""


def evaluate(
    run: RunPath,
    *,
    rewards: str | Sequence[str] = (),
    goals: str | Sequence[str] = (),
    seeds: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    serial: bool = False,
    quiet: bool = False,
) -> Json:
    """Train `rewards` beside the survivors, store the result, and return what `evo evaluate --json` prints.

    `seeds` is the total that the survivors, the baselines and `rewards` reach. Without it, `rewards` get
    as many seeds as the survivors have. Without `rewards`, it applies to those evaluated earlier.
    """
    run, options = Run(run), ExecutionOptions(workers, address, serial)
    requested_goals, texts = select_goals(run, goals), [rewards] if isinstance(rewards, str) else rewards
    validate_seed_count(seeds)
    if not (texts or seeds):
        raise InputError("Pass --reward FORMULA to train a reward, or --seeds N to add seeds.")
    require_finished_search(run, "evo evaluate")
    flags = [f"--reward={text}" for text in texts] + format_flags(
        {"--seeds": seeds}, options, requested_goals
    )
    with AnalysisRunner(run, options, ["evo", "evaluate", str(run.path), *flags], quiet=quiet) as runner:
        formulas = [_read_reward(text, runner.config.environment.describe().features) for text in texts]
        specs = {goal: _build_specs(run, goal, formulas) for goal in requested_goals or run.config.goals}
        _train_targets(runner, specs, seeds)
    _store_request(run, specs, seeds)
    update_mirror(run.path)
    summary = Run(run).summary()
    return {"budget": summary["budget"], "goals": {goal: summary["goals"][goal] for goal in specs}}


def _read_reward(text: str, features: Collection[str]) -> str:
    """Return the canonical form of `text`, or raise InputError."""
    try:
        reward: str = TypeAdapter(RewardExpression).validate_python(text)
        check_names(parse(reward), features, "feature")
    except ValidationError as error:
        raise InputError(f"--reward: {format_validation_errors(error)[0][1]}") from None
    except FormulaError as error:
        raise InputError(f"--reward: {error}") from None
    return reward


def _build_specs(run: Run, goal: str, rewards: Sequence[str]) -> RewardSpecs:
    """Pair each reward with the hyperparameters of the first survivor and, if they differ, of `standard`.

    Neither set was tuned for the reward, and either one alone would favor the reward that it was tuned for.
    """
    results = run.goal_results[goal]
    sources = [*results.survivors[:1], *filter(None, [results.baselines.get(STANDARD_BASELINE)])]
    if not any(source.target.training_run.spec.hyperparameters for source in sources):
        return dict.fromkeys(map(CandidateSpec, rewards))
    specs: dict[CandidateSpec, str | None] = {}
    for reward, source in product(rewards, sources):
        spec = CandidateSpec(reward, source.target.training_run.spec.hyperparameters)
        specs.setdefault(spec, source.target.name)
    return specs


def _train_targets(runner: AnalysisRunner, specs: Mapping[str, RewardSpecs], seed_count: int | None) -> None:
    run, config = runner.run, runner.config
    league = run.build_league(config)
    seeds = [
        (target, seed)
        for goal in specs
        for target, count in _iterate_targets(run, goal, specs[goal], seed_count)
        for seed in range(count)
    ]
    jobs = (job for target, seed in seeds for job in build_target_jobs(config, target, seed, league))
    max_count = max((seed + 1 for _, seed in seeds), default=0)
    runner.run_jobs(EVALUATION, jobs, f"evaluation on {format_quantity(max_count, 'seed')}")


def _iterate_targets(
    run: Run, goal: str, specs: RewardSpecs, seed_count: int | None
) -> Iterator[tuple[EvaluationTarget, int]]:
    """Yield each target of the request, with the number of seeds that it must have."""
    results = run.goal_results[goal]
    survivor_seed_count = max([run.config.finals.seeds, *(survivor.look for survivor in results.survivors)])
    for spec in specs:
        target = build_target(run.config, goal, run.population.seed_sets[0], EVALUATION, spec)
        yield target, seed_count or survivor_seed_count
    if seed_count:
        evaluated = [] if specs else [result for _, result in results.evaluated]
        for result in [*results.survivors, *results.baselines.values(), *evaluated]:
            if not result.score.failure:
                yield result.target, seed_count


def _store_request(run: Run, specs: Mapping[str, RewardSpecs], seed_count: int | None) -> None:
    """Record a completed request, which adds its rewards and its look to the results."""
    directory = run.get_analysis_directory(EVALUATION)

    def merge_request() -> bytes | None:
        requests = read_evaluation_requests(directory)
        stored = requests.to_bytes()
        for goal in specs:
            for spec, source in specs[goal].items():
                requests.add_reward(goal, spec, source)
        if seed_count and seed_count not in requests.seed_counts:
            requests.seed_counts.append(seed_count)
        return None if requests.to_bytes() == stored else requests.to_bytes()

    # Merge without the lock first, so that a completed request can be repeated on a read-only run directory.
    if merge_request():
        with directory.acquire_lock():
            if content := merge_request():
                write_results_file(directory.path / REQUESTS_FILE, content)
