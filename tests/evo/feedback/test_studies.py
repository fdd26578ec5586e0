"""Studies through the commands and the Python API, on real environments."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.config.loading import load_config
from evo.config.resume import apply_resume_overrides
from evo.config.study_jobs import list_trial_batches
from evo.execution.estimates.study_duration import estimate_study_duration
from evo.execution.options import ExecutionOptions
from evo.execution.serial_executor import SerialExecutor
from evo.feedback.plan import build_study_jobs
from evo.reporting.html.page import render_page
from workers.feedback.teachers import RecordedTeacherConfig
from workers.learners.dqn.settings import DQN

SMALL_STUDY = {
    "learners": {
        "tamer": None,
        "=late": {"name": "deep-vr-coach", "trainer": {"delay": [0.1, 0.3], "rate": 0.5}},
    },
    "study": {
        "trials": 3,
        "steps": 450,
        "trials_per_job": 2,
        "job_steps": 230,
        "games": 1,
        "result": "training",
    },
    "published": [],
}
PIXEL_STUDY = {
    "learners": ["deep-tamer"],
    "encoder": {"frames": 100, "epochs": 1},
    "environment.time_limit": 20,
    "study": {"trials": 2, "steps": 50, "job_steps": 30, "games": 1},
    "published": [],
}


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_study(path, overrides=None, preset="mountain-car", **options):
    return evo.run(
        preset, out=path, overrides=SMALL_STUDY | (overrides or {}), quiet=True, **options or {"serial": True}
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return run_study(tmp_path_factory.mktemp("study"))


def test_show_reports_each_learner_with_its_interval_and_teacher(study):
    summary = json.loads(invoke_cli("show", study.path, "--json").stdout)
    assert summary == study.summary()
    tamer = summary["learners"]["tamer"]
    assert -200 <= tamer["mean"] == pytest.approx(np.mean(tamer["training"]["by_trial"]))
    assert tamer["low"] < tamer["mean"] < tamer["high"]
    assert tamer["curve"][-1]["steps"] == 450
    assert summary["cost"]["train_steps"] == 2 * 3 * 450
    assert summary["learners"]["=late"]["feedbacks"] < 0.6 * tamer["feedbacks"]
    assert "Trainer simulated: 50% of steps, 0.1-0.3 s late" in invoke_cli("show", study.path).stdout
    rows = list(csv.DictReader(io.StringIO(invoke_cli("show", study.path, "--csv").stdout)))
    assert [row["learner"] for row in rows] == ["tamer"] * 6 + ["'=late"] * 6
    assert json.loads(invoke_cli("show", study.path, "tamer", "--json").stdout) == tamer
    assert 'Did you mean "tamer"?' in invoke_cli("show", study.path, "tamr").stderr


@pytest.mark.parametrize(
    ("settings", "direction", "objective"),
    [
        ({}, "maximize", "; higher is better"),
        ({"fitness": "steps"}, None, ""),
        ({"fitness": "steps", "direction": "minimize"}, "minimize", "; lower is better"),
    ],
)
def test_summary_and_report_state_the_direction(settings, direction, objective, study):
    opened = evo.open_run(study.path)
    study_settings = opened.config.study.model_copy(update=settings)
    opened.config = opened.config.model_copy(update={"study": study_settings})
    assert opened.summary()["study"]["direction"] == direction
    assert f"episodes of training{objective}</p>" in render_page(opened)


def test_an_interrupted_study_shows_its_progress_and_resumes_exactly(study, tmp_path, monkeypatch):
    submit, started = SerialExecutor.submit, []

    def submit_or_interrupt(executor, task):
        started.append(task)
        if len(started) == 4:
            raise KeyboardInterrupt
        submit(executor, task)

    monkeypatch.setattr(SerialExecutor, "submit", submit_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_study(tmp_path)
    assert "pending at step 230" in invoke_cli("show", tmp_path).stdout
    completed_count = len(evo.open_run(tmp_path).results)
    with pytest.raises(evo.InputError, match=r"study\.steps: cannot change.*Only study\.trials and"):
        evo.resume(tmp_path, overrides={"study.steps": 500})
    assert evo.resume(tmp_path, serial=True, quiet=True).learners == study.learners
    assert len(started) - 4 == 8 - completed_count


def test_results_do_not_depend_on_the_executor_or_job_steps(study, tmp_path):
    repeated = run_study(tmp_path, {"study": SMALL_STUDY["study"] | {"job_steps": 450}}, workers=1)
    assert repeated.learners == study.learners
    assert np.array_equal(*(run.weights("=late", trial=2)["1.weight"] for run in (repeated, study)))


def test_diverging_learner_fails_alone(tmp_path):
    learners = {"tamer": {"learning_rate": 10}, "coach": None}
    result = run_study(
        tmp_path, {"learners": learners, "study": {"trials": 2, "steps": 210, "games": 1}}
    ).learners
    assert result["tamer"]["mean"] is None
    assert "finite" in result["tamer"]["failure"]
    assert result["coach"]["mean"] >= -200


@pytest.mark.parametrize("preset", ["navigation", "bowling"])
def test_pixel_jobs_share_an_encoder_and_resume_exactly(preset):
    encoder, first, last = build_study_jobs(load_config(preset, PIXEL_STUDY))
    inputs = encoder.spec.run({}).files
    resumed = last.spec.run(inputs | {"state": first.spec.run(inputs).files["state"]})
    assert (resumed.train_steps, resumed.failure) == (2 * 20, None)
    assert resumed.files == last.spec.run(inputs).files


def build_simulated_recording(steps):
    """Return a recording of a random policy, rated by a simulated teacher with a 0.3 s delay."""
    environment = load_config("mountain-car").environment
    envs, actions, feedback = (
        environment.open(["none"], 7),
        np.random.default_rng(0).integers(3, size=steps),
        [],
    )
    features, step_types = (
        np.zeros((len(environment.describe().features), 1), np.float32),
        np.zeros(1, np.int32),
    )
    for action in actions:
        feedback.append(1.0 if action == (2 if envs.observations[1, 0] >= 0 else 0) else -1.0)
        envs.step(np.array([action], np.int32), features, step_types)
    return RecordedTeacherConfig(
        source="proxy",
        environment=environment.model_dump(mode="json"),
        seed=7,
        actions=actions.tolist(),
        seconds=[0.05] * steps,
        presses=[(step + 6, value, 0.02) for step, value in enumerate(feedback[:-6])],
    )


def test_recording_trains_a_different_learner(tmp_path):
    learners = {"deep-coach": {"learning_rate": 0.003, "normalise": True}}
    overrides = {
        "trainer": build_simulated_recording(600),
        "learners": learners,
        "study": {"trials": 2, "games": 2},
    }
    study = run_study(tmp_path, overrides)
    result = study.learners["deep-coach"]
    assert (result["trainer"], result["simulated"], result["steps"]) == ("recorded: proxy", False, 600)
    assert result["training"] is None
    assert result["mean"] == result["fresh"]["mean"]
    observations, actions = np.array([[-0.25, -0.25], [-0.1, 0.1]], np.float32), np.zeros(2, np.int32)
    for trial in range(2):
        weights, description = (
            study.weights("deep-coach", trial=trial),
            load_config("mountain-car").environment.describe(),
        )
        DQN().policy(description, weights, seats=2, randomness=0, seed=0)(observations, actions)
        assert actions.tolist() == [0, 2]
    with pytest.raises(evo.InputError, match="different environment: id was 'MountainCar-v0'"):
        load_config("mountain-car", overrides | {"environment.id": "Acrobot-v1"})


def test_search_candidates_provide_a_feedback_learners_feedback(tmp_path):
    feedback_formula = load_config("mountain-car").trainer.feedback
    overrides = {
        "learner": "vr-coach",
        "space": {"name": "fixed", "signals": [feedback_formula, f"-({feedback_formula})"]},
        "search": {
            "population": 2,
            "mutations": 0,
            "seeds": 1,
            "rungs": [{"steps": 300, "games": 2, "game_steps": 200}],
        },
        "finals": {"max_seeds": 5, "games": 2, "game_steps": 200, "checkpoints": 1},
    }
    goal = evo.run("feedback-search", out=tmp_path, overrides=overrides, serial=True, quiet=True).goals[
        "flag"
    ]
    assert goal["survivors"][0]["reward"] == goal["controls"]["standard"]["reward"]
    assert goal["survivors"][0]["mean"] < 170 < goal["controls"]["zero"]["mean"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("learners=[tamr]", 'unknown learner "tamr". Did you mean "tamer"?'),
        ("learners=[dqn]", 'unknown learner "dqn"'),
        ("learners={coach: {discount: 0.5}}", 'unknown key "discount"'),
        ("trainer.feedback=velocty", 'trainer.feedback: unknown feature "velocty"'),
        ("trainer.delay=[0.8, 0.2]", "must be at least low"),
        ("trainer=no-such-session", "no-such-session"),
        ("study.fitness=scor", 'Did you mean "score"?'),
        ("study.trials=1", "study.trials"),
        ("study.earlier_trials=[30]", "must be increasing and below trials=30"),
        ("study.steps=1e12", "study.job_steps"),
        ("encoder={}", "requires uint8 image observations"),
        ("environment.repeatable=false", "cannot be checkpointed"),
        ("environment=pong", "needs an opponent"),
    ],
)
def test_invalid_setting_is_rejected(setting, message):
    result = invoke_cli("run", "mountain-car", "--dry-run", "--set", setting)
    assert result.exit_code == 2
    assert message in result.stderr


def test_each_evaluation_episode_is_truncated_separately(tmp_path):
    study = run_study(
        tmp_path, {"learners": ["coach"], "study": {"trials": 2, "steps": 5, "games": 20, "game_steps": 12}}
    )
    evaluation = study.learners["coach"]["fresh"]
    assert (evaluation["mean"], evaluation["metrics"]["capped"]) == (-12, 1)
    assert "capped" in invoke_cli("show", tmp_path).stdout


def test_learner_teacher_overrides_merge_with_the_study_teacher():
    config = load_config("mountain-car", {"trainer.delay": 0.5, "learners.tamer.trainer.rate": 0.1})
    for loaded in (config, load_config(config.model_dump(mode="json"))):
        assert str(loaded.get_teacher("tamer")) == "simulated: 10% of steps, 0.5 s late"


@pytest.mark.parametrize(
    ("preset", "overrides", "message"),
    [
        ("smoke", {"learner": "tamer"}, "goals.win.training: tamer controls a single agent"),
        ("feedback-search", {"learner": "deep-tamer", "search.inherit": 0.5}, "its parent's feedback"),
        (
            "navigation",
            {"encoder": None, "learners": ["tamer"]},
            "learners.tamer.normalise: works on at most",
        ),
    ],
)
def test_unsupported_learner_settings_are_rejected(preset, overrides, message):
    with pytest.raises(evo.InputError, match=message):
        load_config(preset, overrides)


def test_dry_run_counts_the_jobs_and_estimates_the_time():
    overrides = ["--set", "study.job_steps=1500", "--set", "study.trials=2"]
    output = invoke_cli("run", "navigation", "--dry-run", *overrides).stdout
    assert "jobs            about 13" in output
    assert "time            about " in output


def test_estimated_cpu_time_is_close_to_the_measured_time(study):
    estimate = estimate_study_duration(
        load_config("mountain-car", SMALL_STUDY), ExecutionOptions(serial=True)
    )
    assert estimate.skip_reason is None
    assert 1 / 3 < estimate.cpu_seconds / study.cost["train_cpu_seconds"] < 3


def test_extension_trains_only_the_new_trials(study, tmp_path):
    directory = shutil.copytree(study.path, tmp_path / "run")
    extended = evo.resume(directory, overrides={"study.trials": 4}, serial=True, quiet=True)
    assert extended.cost["train_steps"] == 2 * 4 * 450
    assert all(extended.results[key] == result for key, result in study.results.items())
    for label, learner in extended.learners.items():
        *earlier_scores, _ = learner["training"]["by_trial"]
        assert earlier_scores == study.learners[label]["training"]["by_trial"]
    assert not np.array_equal(*(extended.weights("tamer", trial=trial)["1.weight"] for trial in (2, 3)))
    assert evo.resume(directory, serial=True, quiet=True).summary() == extended.summary()


def test_extensions_start_new_batches():
    config = load_config("mountain-car", {"study.trials": 3, "study.trials_per_job": 2})
    for trials in (6, 6, 7):
        config = apply_resume_overrides(config.model_dump(mode="json"), {"study.trials": trials})
    assert list(map(list, list_trial_batches(config))) == [[0, 1], [2], [3, 4], [5], [6]]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"search.mutations": 3}, "Extend it with --set study.trials"), ({"study.trials": 29}, "can only grow")],
)
def test_invalid_extension_is_rejected(overrides, message):
    with pytest.raises(evo.InputError, match=message):
        apply_resume_overrides(load_config("mountain-car").model_dump(mode="json"), overrides)
