import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import evo
from evo.config.loading import load_search_config, read_search_config

PLUGIN = """\
import os
from pathlib import Path
from typing import Literal

import gymnasium

from evo.spaces.interface import Space
from workers.formulas.parsing import parse
from workers.learners.dqn.settings import DQN
from workers.settings import Count

if "MARKER_FILE" in os.environ:
    Path(os.environ["MARKER_FILE"]).touch()


class Hall(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(6)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = int(self.np_random.integers(2))
        return self.position, {}

    def step(self, action):
        self.position = max(0, self.position + 2 * action - 1)
        return self.position, 0.0, self.position == 5, False, {}


gymnasium.register("Hall-v0", Hall, max_episode_steps=12)


def forward(step):
    return step.next_observation - step.observation


class Scales(Space):
    name: Literal["scales"] = "scales"
    max_scale: Count = 3

    def check(self, description):
        pass

    def sample(self, random):
        return parse(f"{random.randint(-self.max_scale, self.max_scale)} * forward")


class Small(DQN):
    name: Literal["small"] = "small"
    units: Count = 4

    def get_layer_sizes(self, description):
        return description.observation_size, self.units, description.action_count
"""
CONFIG = """\
plugin: code/hall.py
environment: {name: gymnasium, id: Hall-v0, functions: [forward]}
learner: {name: small, units: 8, seats: 8, replay: 1_000}
space: {name: scales, max_scale: 5}
goals:
  arrive: {fitness: terminated}
search: {population: 2, mutations: 0, seeds: 1, rungs: [1_000, 2_000]}
finals: {games: 2, checkpoints: 1}
"""

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


def write_config(directory, old="", new=""):
    assert old in PLUGIN
    (directory / "code").mkdir(exist_ok=True)
    (directory / "code" / "hall.py").write_text(PLUGIN.replace(old, new, 1))
    (directory / "search.yaml").write_text(CONFIG)
    return directory / "search.yaml"


def get_error_message(config, overrides=None):
    with pytest.raises(evo.InputError) as caught:
        load_search_config(config, overrides)
    return str(caught.value)


def run_python(code, *arguments, **environment):
    """Return the output of `code` in a fresh process."""
    environment = {**os.environ, "PYTHONPATH": str(Path(evo.__file__).parents[1]), **environment}
    process = subprocess.run([sys.executable, "-c", code, *arguments], env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode()


def get_results(run):
    return {key: value for key, value in run.summary().items() if key != "cost"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugin")
    run = evo.run(write_config(directory), out=directory / "run", serial=True, quiet=True)
    (directory / "code" / "hall.py").unlink()
    return run


def test_the_run_keeps_the_text_and_no_path(finished):
    header = (finished.path / "run.json").read_text()
    assert json.loads(header)["config"]["plugin"] == {"file": "hall.py", "text": PLUGIN}
    assert str(finished.path.parent) not in header
    assert any(8 in weights.shape for weights in finished.weights("arrive").values())


def test_opening_a_run_executes_and_imports_nothing_but_a_dry_run_does(finished, tmp_path):
    marker = tmp_path / "executed"
    output = run_python(
        "import sys, evo; from evo.cli import app\n"
        "app(['show', sys.argv[1]], standalone_mode=False)\n"
        "print(*evo.open_run(sys.argv[1]).config.environment.describe().features)\n"
        "assert not {'gymnasium', 'pettingzoo'} & set(sys.modules)",
        finished.path,
        MARKER_FILE=str(marker),
    )
    assert "finished" in output
    assert output.endswith("previous_x5 forward\n")
    assert not marker.exists()
    run_python(
        "from evo.cli import main; main()",
        "run",
        write_config(tmp_path),
        "--dry-run",
        MARKER_FILE=str(marker),
    )
    assert marker.exists()


def test_a_read_only_config_dumps_to_the_stored_config(finished):
    stored = json.loads((finished.path / "run.json").read_text())["config"]
    assert finished.config.model_dump(mode="json") == stored


def test_a_run_resumes_on_ray_after_its_plugin_is_deleted(tmp_path):
    config, overrides = write_config(tmp_path), {"search.mutations": 2}
    for name in ("serial", "ray"):
        evo.run(config, out=tmp_path / name, serial=True, quiet=True)
    (tmp_path / "code" / "hall.py").unlink()
    serial = evo.resume(tmp_path / "serial", overrides=overrides, serial=True, quiet=True)
    on_ray = evo.resume(tmp_path / "ray", overrides=overrides, workers=1, quiet=True)
    assert (on_ray.status, len(on_ray.candidates)) == ("finished", 4)
    assert get_results(on_ray) == get_results(serial)


def test_a_pong_config_imports_no_heavy_library():
    code = (
        "import sys; from evo.config.loading import load_search_config; "
        "load_search_config('smoke'); print(*sys.modules)"
    )
    assert not {"gymnasium", "pettingzoo", "numba", "torch"} & set(run_python(code).split())


def test_an_earlier_version_of_a_plugin_is_not_mistaken_for_the_latest(tmp_path):
    first = load_search_config(write_config(tmp_path))
    load_search_config(write_config(tmp_path, "Discrete(6)", "Discrete(7)"))
    assert pickle.loads(pickle.dumps(first.learner)).units == 8
    assert first.environment.with_space_info().layout.observation_size == 6


def test_a_plugin_may_define_a_whole_environment():
    text = "from workers.pong import Pong\nclass Ice(Pong):\n    name: str = 'ice'\n    sticky: float = 0.9\n"
    config = load_search_config("smoke", {"plugin": {"file": "ice.py", "text": text}, "environment": "ice"})
    assert pickle.loads(pickle.dumps(config.environment)).sticky == 0.9
    stored = config.model_dump(mode="json")
    assert read_search_config(stored).model_dump(mode="json") == stored


def test_an_error_during_training_names_its_line(tmp_path):
    config = write_config(
        tmp_path,
        "    def get_layer_sizes",
        "    def start(self, *args, **kwargs):\n        1 / 0\n\n    def get_layer_sizes",
    )
    with pytest.raises(evo.EvoError, match=r'"hall.py", line \d+, in start\s+1 / 0'):
        evo.run(config, out=tmp_path / "run", overrides={"resources.attempts": 1}, serial=True, quiet=True)


def test_a_plugin_saved_on_windows_reads_the_same(tmp_path):
    config = write_config(tmp_path)
    (tmp_path / "code" / "hall.py").write_text(PLUGIN, "utf-8-sig", newline="\r\n")
    assert load_search_config(config).plugin.text == PLUGIN


def test_a_plugin_override_is_relative_to_the_working_directory(tmp_path, monkeypatch):
    config = write_config(tmp_path)
    monkeypatch.chdir(tmp_path / "code")
    assert load_search_config(config, {"plugin": "hall.py"}).plugin.text == PLUGIN


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def forward(step):", "def forward(step)", "expected ':'"),
        ("import gymnasium", "import gymnasiun", "ModuleNotFoundError: No module named 'gymnasiun'"),
        ("import gymnasium", "raise SystemExit(3)", "SystemExit: 3"),
        ("super().reset(seed=seed)", "super().reset(seed=sed)", "NameError: name 'sed'"),
        ("step.next_observation -", "step.next -", "AttributeError: 'Step' object has no attribute 'next'"),
        ("random.randint(-self.max_scale", "random.randint(-self.min_scale", "AttributeError"),
        ("self.units, description", "self.unit, description", "AttributeError"),
        ("random.randint(-self.max_scale", "random.randint(99 + self.max_scale", "ValueError: empty range"),
    ],
)
def test_an_error_in_the_plugin_names_its_file_and_line(tmp_path, old, new, message):
    line = PLUGIN[: PLUGIN.index(old)].count("\n") + 1
    assert f"hall.py, line {line}: {message}" in get_error_message(write_config(tmp_path, old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('Literal["small"] = "small"', 'str = "small"\n    odd: gymnasium.Env', "hall.py: class Small: "),
        ("def sample", "def draw", "hall.py: class Scales must define sample."),
        ('Literal["small"] = "small"', 'str = "dqn"', 'hall.py: class Small: the name "dqn" is taken.'),
        ("return parse(", "return (", "line 4: space: sample must return a Formula"),
        ("* forward", "* forwards", 'line 4: space: unknown feature "forwards". Did you mean "forward"?'),
        ("return step.next", "step.next", 'the feature "forward" was not always a finite number'),
        ("spaces.Discrete(2)", "spaces.Text(3)", "evo needs Discrete, MultiDiscrete"),
        ("spaces.Discrete(6)", "spaces.Sequence(gymnasium.spaces.Discrete(6))", "do not flatten"),
        ("spaces.Discrete(6)", "spaces.Discrete(2)", "an observation does not fit its space, Discrete(2)"),
    ],
)
def test_an_invalid_plugin_is_rejected_before_any_work(tmp_path, old, new, message):
    with pytest.raises(evo.InputError) as caught:
        evo.run(write_config(tmp_path, old, new), out=tmp_path / "run", serial=True)
    assert message in str(caught.value)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("plugin", "absent.py", "absent.py: No such file"),
        ("plugin", ["a.py", "b.py"], "must be the path of one Python file"),
        ("space.max_scale", 0, "space.max_scale: must be greater than or equal to 1, not 0."),
        ("space.name", "scale", 'unknown space "scale". Did you mean "scales"?'),
        ("learner.unit", 3, 'unknown key "unit". Did you mean "units"?'),
        ("environment.id", "Hal-v0", "Did you mean: `Hall`?"),
        ("environment.make", "Hall", "give either id, or make"),
        ("environment.kwargs", {"doors": 2}, "cannot be started: TypeError"),
        ("environment.functions", ["foward"], 'hall.py: unknown function "foward". Did you mean "forward"?'),
        (
            "environment.observations",
            {"far": 6},
            "observations.far: observations have entries 0 to 5, not 6.",
        ),
        ("environment.observations", ["a", "a"], "observations.1: each entry needs a name of its own."),
        ("environment.observations", ["top speed"], 'formulas cannot use "top speed" as a name'),
        ("environment.observations", ["reward"], 'there is already a feature "reward"'),
        ("environment.features", {"a": "b", "b": "1"}, 'environment.features.a: unknown feature "b"'),
        ("environment.features", {"a": "1 / x0"}, 'the feature "a" was not always a finite number'),
        ("environment.metrics", {"steps": "1"}, 'there is already a metric "steps"'),
        ("environment.metrics", {"far": "forwrd"}, 'Did you mean "forward"?'),
        ("environment.idle_action", 2, "must be an action, from 0 to 1."),
    ],
)
def test_settings_that_do_not_match_the_plugin_are_rejected(tmp_path, key, value, message):
    error_message = get_error_message(write_config(tmp_path), {key: value})
    assert error_message.startswith(f"--set {key}: ")
    assert message in error_message


def test_a_function_without_a_plugin_says_how_to_add_one():
    error_message = get_error_message("mountain-car-search", {"environment.functions": ["height"]})
    assert "Add `plugin: FILE.py`" in error_message


def test_an_environment_that_changed_since_the_run_is_rejected(finished):
    stored = finished.config.model_dump(mode="json")
    stored["plugin"]["text"] = PLUGIN.replace("Discrete(6)", "Discrete(7)")
    assert "the environment has changed" in get_error_message(stored)
