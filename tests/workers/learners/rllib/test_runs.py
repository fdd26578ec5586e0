import re
import subprocess
import sys
from pathlib import Path

import pytest
import ray
from ruamel.yaml import YAML

import evo
from evo.config.loading import load_search_config
from evo.errors import InputError
from scripts.experiments.soak import read_outcome
from workers.learners.rllib.settings import RLlibDQN, RLlibPPO

ROOT = Path(__file__).parents[4]
TINY = {
    "learner": {"name": "rllib-ppo", "seats": 4, "fragment": 8, "batch": 32, "epochs": 1, "hidden": [16]},
    "goals.win.standard": None,
    "search": {"population": 1, "mutations": 0, "seeds": 1},
    "search.rungs": [{"steps": 64, "games": 1, "game_steps": 50}],
    "finals": {"max_seeds": 5, "games": 1, "game_steps": 50, "checkpoints": 1},
}


def test_the_fixture_detects_an_implicit_ray_start(ray_start_attempts):
    with pytest.raises(RuntimeError, match="about to start"):
        ray.put(1)
    assert ray_start_attempts.pop() == ()


def test_a_run_starts_no_ray_of_its_own_and_one_worker_is_enough(tmp_path, ray_start_attempts, monkeypatch):
    serial = evo.run("pong-rllib", out=tmp_path / "serial", overrides=TINY, serial=True, quiet=True)
    assert (serial.status, ray_start_attempts) == ("finished", [])
    on_ray = evo.run("pong-rllib", out=tmp_path / "ray", overrides=TINY, workers=1, quiet=True)
    assert read_outcome(on_ray.path) == read_outcome(serial.path)

    monkeypatch.setitem(sys.modules, "ray", None)
    assert evo.open_run(serial.path).goals == serial.goals


def test_the_learner_is_rejected_without_ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"learner.name: rllib-ppo needs RLlib.*pip install"):
        load_search_config("pong-rllib")


def test_pixel_observations_are_rejected():
    with pytest.raises(InputError, match="rllib-ppo does not learn from pixels"):
        load_search_config("pong-rllib", {"environment": {"backend": "atari", "pixels": True}})


def test_checking_the_preset_imports_neither_ray_nor_torch():
    script = (
        "import sys, evo.cli, evo.api; "
        "evo.config.loading.load_search_config('pong-rllib'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert not {"numba", "ray", "torch"} & set(modules.split())


@pytest.mark.parametrize(
    ("learner", "expected_message"),
    [
        (
            {"training": {"clip_parm": 0.1}},
            'training.clip_parm: unknown key "clip_parm". Did you mean "clip_param"',
        ),
        ({"training": {"gamma": 0.9}}, "training.gamma: evo sets this option from the learner's discount"),
        ({"training": {"lambda_": 2}}, "training.lambda_: must be less than or equal to 1"),
        (
            {"name": "rllib-dqn", "training": {"num_atoms": 51}},
            "Choose from: grad_clip, grad_clip_by, dueling",
        ),
        ({"name": "rllib-dqn", "n_steps": 4}, "n_steps: must be less than or equal to 3"),
        ({"seats": 4}, "batch: must be at most seats times fragment (128)"),
    ],
)
def test_the_error_names_the_invalid_setting(learner, expected_message):
    with pytest.raises(InputError, match=re.escape(expected_message)):
        load_search_config("pong-rllib", {"learner": {"name": "rllib-ppo", **learner}})


@pytest.mark.parametrize(("model", "column"), [(RLlibDQN, 1), (RLlibPPO, 2)])
def test_the_docs_list_every_setting_and_its_default(model, column):
    page = (ROOT / "docs" / "rllib.md").read_text("utf-8")
    rows = re.findall(r"^\| `learner\.([\w.]+)` \|([^|]*)\|([^|]*)\|", page, re.MULTILINE)
    documented = {
        row[0]: YAML(typ="safe").load(row[column].strip(" `")) for row in rows if row[column].strip()
    }
    defaults = model().model_dump(mode="json", exclude={"name"})
    options = {f"training.{key}": value for key, value in defaults.pop("training").items()}
    assert documented == defaults | options
