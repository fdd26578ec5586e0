"""CSV, pandas and TensorBoard, for a search and for a study."""

import csv
import io
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

import evo
from evo.reporting.tensorboard import write_tensorboard
from evo.search.decisions import NewCandidate, RoundDecision, RungDecision
from evo.search.population import Population

STORED = Path(__file__).parents[1] / "storage" / "stored" / "format-1"
UNSAFE_NAMES = ["../../escaped", "=1+1\r=2+2", "..", "long" * 100]


@pytest.fixture
def run(tmp_path):
    return evo.open_run(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    overrides = {
        "learners": {label: {"name": "tamer"} for label in UNSAFE_NAMES},
        "environment.time_limit": 10,
        "study": {"trials": 2, "steps": 60, "games": 1},
        "published": [],
    }
    out = tmp_path_factory.mktemp("study") / "run"
    return evo.run("mountain-car", out=out, overrides=overrides, serial=True, quiet=True)


def read_csv_rows(run, name, **options):
    run.table(name).write_csv(file := io.StringIO(), **options)
    return list(csv.DictReader(io.StringIO(file.getvalue(), newline="")))


def load_logs(directory):
    logs = EventMultiplexer().AddRunsFromDirectory(str(directory))
    logs.Reload()
    return logs


def get_scalars(logs, name, tag):
    return {event.step: event.value for event in logs.Scalars(name, tag)}


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_dataframes_match_summary(run):
    (survivor,) = run.goals["win"]["survivors"]
    survivor_query = f"goal == 'win' and id == '{survivor['id']}'"
    assert list(run.frame("finals").query(survivor_query).fitness) == survivor["by_seed"]
    assert list(run.frame("curves").query(survivor_query)["mean"]) == [
        point["mean"] for point in survivor["curve"]
    ]
    margins = run.frame("metrics").query(f"{survivor_query} and metric == 'margin'")
    assert margins["mean"].mean() == pytest.approx(survivor["mean"])
    assert list(run.frame("candidates").id) == [candidate["id"] for candidate in run.candidates]

    keys = ["goal", "id", "steps"]
    scores = run.frame().query("stage == 'search'").set_index(keys).fitness
    assert scores.index.is_unique
    assert scores.to_dict() == pytest.approx(run.frame("search").groupby(keys).fitness.mean().to_dict())
    with pytest.raises(evo.InputError, match='Did you mean "curves"'):
        run.frame("curve")


def test_run_without_scores_has_empty_tables_and_logs(run):
    (run.path / "journal").write_bytes(b"")
    empty = evo.open_run(run.path)
    for name, table in empty.tables().items():
        assert empty.frame(name).shape == (0, len(table.columns))
    assert not read_files(write_tensorboard(empty))


def test_csv_has_stable_columns_and_latest_outcomes(run):
    rows = read_csv_rows(run, "scores")
    assert ",".join(rows[0]) == "stage,goal,id,reward,parent,steps,fitness,low,high,outcome"
    assert all(row["fitness"] and row["outcome"] != "waiting" for row in rows)
    assert {row["id"] for row in read_csv_rows(run, "search", row_id="c1")} == {"c1"}


def test_study_csv_escapes_formula_like_labels(study):
    for name in study.tables():
        labels = {row["learner"] for row in read_csv_rows(study, name)}
        assert labels == {*UNSAFE_NAMES, "'=1+1\n=2+2"} - {"=1+1\r=2+2"}
        assert set(study.frame(name).learner) == set(UNSAFE_NAMES)
    assert [row["fitness"] for row in read_csv_rows(study, "scores", row_id="..")] == ["-10.0"] * 4


def test_tensorboard_reads_curves_search_scores_and_formulas(run, command):
    assert str(run.path / "tensorboard") in command("tensorboard", run.path).stdout
    logs, (survivor,) = load_logs(run.path / "tensorboard"), run.goals["lose"]["survivors"]
    for tag, key in [("lose/finals", "mean"), ("lose/finals_low", "low")]:
        curve = {point["steps"]: point[key] for point in survivor["curve"]}
        assert get_scalars(logs, survivor["id"], tag) == pytest.approx(curve)
    assert list(get_scalars(logs, "idle", "lose/finals")) == [0, run.config.search.total_timesteps]
    rungs = {r["steps"]: r["fitness"] for r in run.candidate("lose")["rungs"] if r["goal"] == "lose"}
    assert get_scalars(logs, survivor["id"], "lose/search") == pytest.approx(rungs)
    (reward,) = logs.Tensors("standard", "lose/reward/text_summary")
    assert reward.tensor_proto.string_val == [b"    lost - won"]


def test_logs_are_deterministic_and_replace_only_evo_files(run):
    directory = write_tensorboard(run)
    first = read_files(directory)
    assert socket.gethostname() not in "".join(map(str, first))
    (directory / "gone").mkdir()
    for name in (
        "gone/events.out.tfevents.1.evo",
        "idle/events.out.tfevents.1.evo",
        "idle/events.out.tfevents.mine",
    ):
        (directory / name).touch()
    assert read_files(write_tensorboard(run)) == first | {Path("idle/events.out.tfevents.mine"): b""}
    assert not (directory / "gone").exists()


def test_logs_stay_small_at_10_000_candidates(run):
    run.population = Population(run.config)
    ids = [f"c{index}" for index in range(10_000)]
    scores = [index // 4_000 - (index % 2) for index in range(10_000)]
    run.population.apply(
        RoundDecision([], [NewCandidate(id, "won", None, ["win"], inherits=False) for id in ids])
    )
    decisions = [
        RungDecision(id, "win", 0, "eliminated", "", score, (score,))
        for id, score in zip(ids, scores, strict=True)
    ]
    run.population.apply(RoundDecision(decisions, []))
    logs = load_logs(write_tensorboard(run))
    assert len(logs.Runs()) == 11
    assert get_scalars(logs, "search", "win/best_at_rung_1") == {1: 0, 4_001: 1, 8_001: 2, 10_000: 2}


def test_unsafe_names_stay_inside_log_directory(levers, study, tmp_path):
    run = levers(goals={name: {"fitness": "score", "opponents": ["always_two"]} for name in UNSAFE_NAMES})
    logs = load_logs(write_tensorboard(run))
    assert all(get_scalars(logs, "c0", f"{name}/finals") == {5: 22, 10: 22} for name in UNSAFE_NAMES)

    directory = write_tensorboard(study)
    logs = load_logs(directory)
    assert len(logs.Runs()) == len(list(directory.iterdir())) == len(UNSAFE_NAMES)
    assert all(get_scalars(logs, name, "fresh/fitness") == {60: -10} for name in logs.Runs())
    assert all(set(get_scalars(logs, name, "training/fitness").values()) == {-10} for name in logs.Runs())
    assert [list(path.parent.iterdir()) for path in (run.path, study.path)] == [[run.path], [study.path]]


def test_file_at_log_path_is_reported_and_kept(run, command):
    (run.path / "tensorboard").write_text("mine")
    result = command("tensorboard", run.path)
    assert (result.exit_code, "Cannot write TensorBoard logs" in result.stderr) == (1, True)
    assert (run.path / "tensorboard").read_text() == "mine"


def test_writing_logs_neither_imports_torch_nor_blocks_it():
    script = "import sys, evo.reporting.event_files; print('torch' in sys.modules)"
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "False\n"
