"""Resuming, moving and extending a run."""

import shutil

import pytest

import evo
from evo.errors import EvoError, InputError, SearchFailedError
from evo.storage.run_directory import RunDirectory
from scripts.experiments.soak import list_recorded_keys, read_outcome
from tests.evo.execution.fake_jobs import TINY_OVERRIDES
from workers.jobs.interface import CHECKPOINT, Output
from workers.jobs.training import Train

EXTENSION = {"search.mutations": TINY_OVERRIDES["search.mutations"] + 3}


@pytest.mark.parametrize("fraction", [0, 0.1, 0.3, 0.7])
def test_an_interrupted_run_resumes_after_a_move_and_repeats_no_job(
    runner, reference_run, tmp_path, fraction
):
    jobs = len(list_recorded_keys(reference_run))
    run = runner.run_until_interrupted(tmp_path / "run", int(fraction * jobs))
    assert not any(str(tmp_path).encode() in (run / name).read_bytes() for name in ("journal", "run.json"))
    moved, recorded_count = run.rename(tmp_path / "moved"), len(list_recorded_keys(run.with_name("moved")))
    assert evo.open_run(moved).status == "interrupted"
    assert read_outcome(runner.resume(moved)) == read_outcome(reference_run)
    assert runner.job_count == jobs - recorded_count
    assert evo.open_run(moved).cost["train_steps"] == evo.open_run(reference_run).cost["train_steps"]


def test_a_live_run_that_is_moved_stops_and_resumes_at_its_new_path(runner, reference_run, tmp_path):
    run, moved = tmp_path / "run", tmp_path / "moved"
    runner.before_job = lambda: runner.job_count == 5 and run.rename(moved)
    with pytest.raises(EvoError):
        runner.run(run)
    runner.before_job = lambda: None
    assert read_outcome(runner.resume(moved)) == read_outcome(reference_run)


def test_a_finished_run_is_left_as_it_is(runner, reference_run, run_copy):
    runner.resume(run_copy)
    assert (run_copy / "journal").read_bytes() == (reference_run / "journal").read_bytes()
    assert evo.open_run(run_copy).summary() == evo.open_run(reference_run).summary()


def test_another_seed_gives_another_run(runner, reference_run, tmp_path):
    assert set(read_outcome(runner.run(tmp_path / "run", {"seed": 1}))["blobs"]) != set(
        read_outcome(reference_run)["blobs"]
    )


def test_a_second_driver_is_rejected_while_a_reader_and_a_copy_are_not(runner, reference_run, tmp_path):
    run, statuses = tmp_path / "run", []

    def start_second_driver():
        if runner.job_count == 5:
            with pytest.raises(InputError, match="Another driver is running"):
                evo.resume(run, serial=True, quiet=True)
            statuses.extend(
                evo.open_run(path).status for path in (run, shutil.copytree(run, tmp_path / "copy"))
            )

    runner.before_job = start_second_driver
    assert read_outcome(runner.run(run)) == read_outcome(reference_run)
    assert statuses == ["running", "interrupted"]
    runner.before_job = lambda: None
    assert read_outcome(runner.resume(tmp_path / "copy")) == read_outcome(reference_run)


def test_without_shared_locks_the_first_driver_stops(runner, reference_run, tmp_path):
    run = tmp_path / "run"

    def resume_without_lock():
        if runner.job_count == 5:
            runner.before_job = lambda: None
            (run / "lock").unlink()
            runner.resume(run)

    runner.before_job = resume_without_lock
    with pytest.raises(EvoError, match="changed by another driver"):
        runner.run(run)
    assert evo.open_run(run).summary()["goals"] == evo.open_run(reference_run).summary()["goals"]
    assert sorted(list_recorded_keys(run)) == sorted(list_recorded_keys(reference_run))


def test_a_directory_is_never_overwritten_and_resume_never_starts_a_run(runner, run_copy, tmp_path):
    with pytest.raises(InputError, match=r"already in use.*evo resume"):
        runner.run(run_copy)
    with pytest.raises(InputError, match="not a run directory"):
        runner.resume(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_an_extension_adds_candidates_and_repeats_no_job(runner, reference_run, run_copy):
    runner.resume(run_copy, EXTENSION)
    before, after = evo.open_run(reference_run), evo.open_run(run_copy)
    old = [candidate["reward"] for candidate in before.candidates]
    assert [candidate["reward"] for candidate in after.candidates][:-3] == old
    assert after.status == "finished"
    added = list_recorded_keys(run_copy)[len(list_recorded_keys(reference_run)) :]
    assert {key.partition("/")[0] for key in added} - {"finals-1"} == {"search"}
    assert not set(added) & set(list_recorded_keys(reference_run))
    assert set(read_outcome(run_copy)["blobs"]) >= set(read_outcome(reference_run)["blobs"])


def test_an_extension_does_not_depend_on_when_it_was_requested(runner, run_copy, tmp_path):
    expected = evo.open_run(runner.resume(run_copy, EXTENSION))
    early = runner.run_until_interrupted(tmp_path / "early", job_count=4)
    runner.stop_at = 10
    with pytest.raises(KeyboardInterrupt):
        runner.resume(early, EXTENSION)
    runner.stop_at = None
    actual = evo.open_run(runner.resume(early))
    assert (actual.goals, actual.candidates) == (expected.goals, expected.candidates)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seed", 1),
        ("search.mutations", 1),
        ("search.rungs", [1_000]),
        ("learner.discount", 0.123),
        ("goals.win.fitness", "won"),
        ("finals.seeds", 6),
    ],
)
def test_any_other_change_is_rejected_by_name(runner, reference_run, run_copy, key, value):
    with pytest.raises(InputError, match=f"^{key}: can"):
        runner.resume(run_copy, {**EXTENSION, key: value})
    assert (run_copy / "run.json").read_bytes() == (reference_run / "run.json").read_bytes()


def test_resources_may_change(runner, reference_run, tmp_path):
    run = runner.resume(
        runner.run_until_interrupted(tmp_path / "run", job_count=4), {"resources.timeout": 77}
    )
    assert evo.open_run(run).config.resources.timeout == 77
    assert read_outcome(run) == read_outcome(reference_run)


def test_other_library_versions_are_named(runner, tmp_path, monkeypatch, caplog):
    run = runner.run_until_interrupted(tmp_path / "run", job_count=4)
    versions = RunDirectory(run).read_state().starts[0].versions
    monkeypatch.setattr("evo.execution.runner.get_versions", lambda: {**versions, "numpy": "9.9"})
    runner.resume(run)
    assert f"numpy {versions['numpy']} (here 9.9)" in caplog.text
    assert evo.open_run(run).summary()["changes"] == [
        f"Resumed with numpy 9.9 (was {versions['numpy']}), which may have changed later results."
    ]


def test_live_checkpoints_are_bounded_by_the_population_and_deleted_at_the_end(runner, tmp_path, monkeypatch):
    run, counts, train = tmp_path / "run", [], Train.run

    def save_unique_checkpoint(spec, inputs):
        output = train(spec, {})
        if CHECKPOINT in output.files:
            output.files[CHECKPOINT] = str(runner.job_count).encode()
        return output

    monkeypatch.setattr(Train, "run", save_unique_checkpoint)
    search = {"search.mutations": 20, "search.children": 1, "search.lag": 2, "search.seeds": 1}
    runner.before_job = lambda: counts.append(len(list(run.glob("blobs/*"))))
    runner.run(run, search)
    config, results = evo.open_run(run).config, RunDirectory(run).read_state().results
    search_job_count = sum(key.startswith("search/") for key in results)
    checkpoints = {result.files[CHECKPOINT] for result in results.values() if CHECKPOINT in result.files}
    bound = (config.search.population + config.search.lag) * len(config.group_goals_by_opponents())
    assert 0 < max(counts[:search_job_count]) <= bound < len(checkpoints) / 2
    assert not checkpoints & set(read_outcome(run)["blobs"])


def test_when_every_candidate_fails_the_run_stops_early_with_the_workers_reason(
    runner, tmp_path, monkeypatch
):
    monkeypatch.setattr(Train, "run", lambda spec, inputs: Output(failure="its values became infinite"))
    with pytest.raises(SearchFailedError, match=r"Every candidate failed.*its values became infinite"):
        runner.run(tmp_path / "run", {"search.mutations": 20, "search.job_steps": 1_024})
    run = evo.open_run(tmp_path / "run")
    assert (run.status, len(run.candidates)) == ("failed", run.config.search.population)
    # The second job of each learner fails with the first, and is not run.
    probe_count = sum(key.startswith("probe/") for key in run.results)
    assert run.cost["jobs"] - probe_count == 2 * (runner.job_count - probe_count)


def test_an_error_in_every_job_is_shown_and_never_recorded(runner, reference_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Train, "run", lambda spec, inputs: 1 / 0)
        with pytest.raises(EvoError, match=r"Every job failed.*ZeroDivisionError") as caught:
            runner.run(tmp_path / "run")
    assert "evo resume" not in str(caught.value)
    assert {key.partition("/")[0] for key in list_recorded_keys(tmp_path / "run")} == {"probe"}
    assert read_outcome(runner.resume(tmp_path / "run")) == read_outcome(reference_run)
