import json
import shutil
from contextlib import nullcontext

import pytest

import evo
from evo.analysis.verification.api import verify
from evo.analysis.verification.jobs import list_verification_targets
from evo.analysis.verification.statistics import compute_verification_statistics, stored_verification
from evo.execution.options import ExecutionOptions
from evo.execution.serial_executor import SerialExecutor
from evo.plans import JobResult
from evo.storage.run_directory import RunDirectory

CONFIG = {
    "goals": {
        "win": {"fitness": "margin", "opponents": ["tracker"], "held_out": ["robot"]},
        "long": {"fitness": "steps", "opponents": ["tracker"]},
        "rally": {"fitness": "hits / points", "opponents": ["tracker"]},
    },
    "space": {"name": "fixed", "signals": ["hit - 0.001*rally_step"]},
    "search": {"seeds": 1, "rungs": [{"steps": 2_048, "games": 1, "game_steps": 100}]},
    "finals": {"max_seeds": 5, "games": 2, "game_steps": 100, "checkpoints": 1},
}


@pytest.fixture(scope="module")
def unverified(tmp_path_factory):
    return evo.run(CONFIG, out=tmp_path_factory.mktemp("run"), serial=True, quiet=True)


@pytest.fixture(scope="module")
def verified(unverified, tmp_path_factory):
    path = shutil.copytree(unverified.path, tmp_path_factory.mktemp("verified") / "run")
    return evo.open_run(path), verify(path, games=5, serial=True, quiet=True)


@pytest.fixture
def started_jobs(monkeypatch):
    """Raise KeyboardInterrupt before the second job, and return the list of started jobs."""
    started, submit = [], SerialExecutor.submit

    def submit_once(executor, task):
        if started:
            raise KeyboardInterrupt
        started.append(task.spec)
        submit(executor, task)

    monkeypatch.setattr(SerialExecutor, "submit", submit_once)
    return started


def test_simulator_reproduces_finals_and_atari_covers_every_opponent(verified):
    run, verification = verified
    win = verification["goals"]["win"]
    assert win["twin"] == run.goals["win"]["survivors"][0]["mean"]
    assert -3 <= win["atari"] < 0
    assert list(win["survivors"][0]["opponents"]) == ["tracker", "robot"]
    # All goals have the same survivor, which plays once.
    assert len(run.read_analysis_results("verify")) == 5 * (1 + 2)


def test_second_call_runs_no_job(verified, started_jobs, command):
    run, verification = verified
    assert json.loads(command("verify", run.path, "--games=5", "--json", "--serial").stdout) == verification
    output = command("verify", run.path, "--games=5", "--serial").stdout
    assert "robot (held out)" in output
    assert not started_jobs


def test_completed_verification_needs_no_write_access(verified, monkeypatch):
    run, verification = verified
    monkeypatch.delattr(RunDirectory, "acquire_lock")
    assert verify(run, games=5, goals="win", serial=True)["goals"] == {"win": verification["goals"]["win"]}


def test_run_trained_on_gpu_is_evaluated_without_one(unverified, tmp_path, monkeypatch):
    directory = RunDirectory(shutil.copytree(unverified.path, tmp_path / "run"))
    header = directory.read_state().header
    header.config["learner"].update(network="torch", device="cuda")
    header.config["resources"]["gpus"] = 1
    directory.write_header(header)
    requests = set()

    def open_executor(options, resources):
        requests.add((options.devices, resources.gpus))
        return nullcontext(SerialExecutor())

    monkeypatch.setattr(ExecutionOptions, "open_executor", open_executor)
    monkeypatch.setattr(evo.Run, "status", "finished")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr("evo.execution.estimates.resources.get_usable_memory_bytes", lambda: 0)
    assert verify(directory.path, games=1, goals="long", quiet=True)["goals"]["long"]["atari"] > 0
    assert evo.analyze(directory.path, cross_play=True, quiet=True)["cross_play"]["goals"]["long"]
    assert requests == {(frozenset(), 0)}
    with pytest.raises(evo.InputError, match="pass only --cross-play"):
        evo.analyze(directory.path, ablate=True, quiet=True)


def test_cluster_ablation_reserves_gpu_for_local_cuda_run(unverified, tmp_path, monkeypatch):
    directory = RunDirectory(shutil.copytree(unverified.path, tmp_path / "run"))
    header = directory.read_state().header
    header.config["learner"].update(network="torch", device="cuda")
    directory.write_header(header)

    def open_executor(options, resources):
        raise evo.InputError(f"requested {resources.gpus} of a GPU")

    monkeypatch.setattr(ExecutionOptions, "open_executor", open_executor)
    monkeypatch.setattr(evo.Run, "status", "finished")
    with pytest.raises(evo.InputError, match=r"requested 0\.25 of"):
        evo.analyze(directory.path, ablate=True, seeds=6, address="head:6379", quiet=True)


def test_stored_statistics_cover_only_completed_episodes(unverified, verified, started_jobs, command):
    run, verification = verified
    result = command("verify", run.path, "--games=10", "--goal=win", "--serial")
    assert result.exit_code == 130
    assert f"evo verify {run.path} --games=10 --goal=win" in result.stderr
    assert len(started_jobs) == 1
    assert stored_verification(run) == verification
    assert stored_verification(unverified) is None
    assert not (unverified.path / "follow-ups").exists()


def test_statistics_match_hand_computed_values(unverified):
    results = {}
    for seed, target in enumerate(list_verification_targets(unverified, "win")[0]):
        for key, opponents, margin in [
            (target.simulator_key, ["tracker", "robot"], 10 + seed),
            (target.get_reference_key("tracker", 0), ["tracker"], seed - 1),
            (target.get_reference_key("tracker", 1), ["tracker"], seed + 1),
            (target.get_reference_key("robot", 0), ["robot"], 13 + seed),
            (target.get_reference_key("robot", 1), ["robot"], 13 + seed),
        ]:
            episode = {"margin": margin, "hits": 1, "points": seed, "steps": 9, "capped": 0}
            metrics = dict.fromkeys(opponents, episode)
            results[key] = JobResult(key, metrics, {}, None, 0, 0)
    goals = compute_verification_statistics(unverified, results, {"win": 2, "long": 2, "rally": 2})["goals"]
    assert [goals["win"][key] for key in ("twin", "atari", "agree", "games")] == [12, 2, False, 10]
    robot = goals["win"]["survivors"][0]["opponents"]["robot"]
    assert (robot["agree"], robot["difference"]["mean"]) == (True, 3)
    assert robot["atari"]["low"] == pytest.approx(15 - 1.963, abs=1e-3)
    assert (goals["long"]["twin"], goals["long"]["atari"]) == (9, 8)
    assert [goals["rally"][key] for key in ("twin", "atari", "agree")] == [None] * 3


def test_invalid_arguments_exit_with_2_and_write_nothing(unverified, tmp_path, started_jobs, command):
    cartpole = {
        "environment": {"name": "gymnasium", "id": "CartPole-v1"},
        "goals": {"stand": {"fitness": "score"}},
        "learner": {"seats": 4},
        "space": {"name": "fixed", "signals": ["reward"]},
        "search": {"rungs": [100]},
    }
    for name, config in [("not finished", CONFIG), ("pole", cartpole)]:
        with pytest.raises(KeyboardInterrupt):
            evo.run(config, out=tmp_path / name, serial=True, quiet=True)
    for arguments, expected_message in [
        ([tmp_path / "not finished"], f"Finish it with `evo resume '{tmp_path}/not finished'`"),
        ([tmp_path / "pole"], "has no simulator to verify"),
        ([tmp_path], "not a run directory"),
        ([unverified.path, "--goal=wni"], 'Did you mean "win"'),
        ([unverified.path, "--games=0"], "--games must be"),
    ]:
        result = command("verify", *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert expected_message in result.stderr
    assert not list(tmp_path.rglob("follow-ups"))
