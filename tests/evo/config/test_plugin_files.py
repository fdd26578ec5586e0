"""The modules and data files beside a plug-in."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from types import ModuleType, SimpleNamespace

import pytest
import yaml

import evo
from evo.config.loading import load_search_config, read_search_config
from evo.errors import InputError
from workers.plugin_files import MAX_TOTAL_BYTES, encode_content
from workers.plugins import Plugin, PluginError, format_error

PLUGIN = """\
from pathlib import Path

import gymnasium
from scoring import get_bonus

BASE = int(Path(__file__).with_name("base.txt").read_text())


class Constant(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, BASE + get_bonus(), True, False, {}


def train(make_env, *, hyperparameters, total_timesteps, seed):
    from agents.constant import act

    return act


if __name__ == "__main__":
    import unrelated
"""
FILES = {
    "problem.py": PLUGIN,
    "scoring.py": "def get_bonus():\n    return 2\n",
    "base.txt": "40",
    "agents/__init__.py": "",
    "agents/constant.py": "from .actions import ACTION\n\ndef act(observation):\n    return ACTION\n",
    "agents/actions.py": "ACTION = 1\n",
    "agents/unused.py": "",
    "unrelated.py": "",
    "notes.txt": "",
    ".env": "TOKEN=secret",
    "assets/a.xml": "<a/>",
    "assets/.env": "TOKEN=secret",
    "assets/old-run/run.json": "{}",
}
NEEDED = ["agents/__init__.py", "agents/actions.py", "agents/constant.py", "base.txt", "scoring.py"]
SETTINGS = {
    "plugin": "problem.py",
    "environment": {"name": "gymnasium", "make": "Constant"},
    "learner": {"name": "function", "train": "train"},
    "goals": {"high": {"fitness": "score"}},
    "space": {"name": "rules", "weights": {"reward": [0, 1]}},
    "search": {"population": 1, "mutations": 0, "seeds": 1, "rungs": [{"steps": 1, "games": 1}]},
    "finals": {"games": 1, "game_steps": 1},
}


def write_project(directory, changes=None, appended=""):
    files = (
        FILES | {"problem.py": PLUGIN + appended, "search.yaml": yaml.safe_dump(SETTINGS)} | (changes or {})
    )
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "search.yaml"


def list_stored_files(config_path):
    return list(load_search_config(config_path).plugin.files)


def test_only_imported_and_opened_files_are_stored(tmp_path):
    assert list_stored_files(write_project(tmp_path)) == NEEDED


def test_a_hidden_file_or_an_output_is_not_stored_even_if_it_is_opened(tmp_path):
    code = """
HERE = Path(__file__).parent
(HERE / "notes.txt").write_text("log")
if (secrets := Path(__file__).with_name(".env")).exists():
    secrets.read_text()
"""
    assert list_stored_files(write_project(tmp_path, appended=code)) == NEEDED


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [(["assets"], ["assets/a.xml"]), (["assets/*"], ["assets/a.xml"]), (["assets/.env"], ["assets/.env"])],
)
def test_a_pattern_skips_run_directories_and_hidden_files(tmp_path, patterns, expected):
    stored = list_stored_files(write_project(tmp_path, appended=f"EVO_INCLUDE = {patterns}"))
    assert sorted(set(stored) - set(NEEDED)) == expected


@pytest.mark.parametrize(
    ("patterns", "message"),
    [("'assets'", "must be a list"), ("['../*']", "must be a path inside"), ("['*.npy']", "nothing in")],
)
def test_an_invalid_pattern_is_rejected(tmp_path, patterns, message):
    with pytest.raises(InputError, match=f"problem.py: EVO_INCLUDE.* {message}"):
        load_search_config(write_project(tmp_path, appended=f"EVO_INCLUDE = {patterns}"))


@pytest.mark.parametrize(
    "code",
    [
        "def load(): return Path(__file__).parent / 'assets' / 'a.xml'",
        "def load(): return os.path.join(os.path.dirname(__file__), 'assets', 'a.xml')",
        "LEVELS = list(Path(__file__).parent.rglob('*.xml'))",
        "LEVELS = list(Path(__file__).with_name('assets').iterdir())",
        "import glob; LEVELS = glob.glob(f'{Path(__file__).parent}/assets/*')",
    ],
)
def test_a_file_that_is_named_or_listed_but_not_yet_opened_is_stored(tmp_path, code):
    assert set(list_stored_files(write_project(tmp_path, appended=code))) == {*NEEDED, "assets/a.xml"}


def test_a_module_in_a_directory_that_the_plugin_adds_to_the_path_is_stored(tmp_path):
    code = "import sys; sys.path.append(str(Path(__file__).with_name('lib'))); import extra_rules"
    config = write_project(tmp_path, {"lib/extra_rules.py": ""}, code)
    # The second import reads only cached bytecode.
    assert list_stored_files(config) == list_stored_files(config) == sorted([*NEEDED, "lib/extra_rules.py"])


def test_a_library_that_is_installed_inside_the_directory_is_not_stored(tmp_path, monkeypatch):
    config = write_project(tmp_path, {"venv/installed_library.py": ""}, "import installed_library")
    monkeypatch.syspath_prepend(tmp_path / "venv")
    assert list_stored_files(config) == NEEDED


def test_a_file_beyond_the_limit_is_rejected_before_it_is_read(tmp_path):
    config = write_project(tmp_path)
    os.truncate(tmp_path / "base.txt", 20_000 * MAX_TOTAL_BYTES)
    with pytest.raises(
        InputError, match=r"limit of 5,000,000 .* largest are base.txt \(100,000,000,000 bytes"
    ):
        load_search_config(config)


def test_an_error_in_a_module_names_its_line(tmp_path):
    with pytest.raises(InputError, match=r"scoring.py, line 2: ZeroDivisionError"):
        load_search_config(write_project(tmp_path, {"scoring.py": "def get_bonus():\n    return 1 / 0\n"}))


def test_a_file_that_is_opened_only_later_gets_advice(tmp_path):
    code = "def read_notes(name='notes.txt'):\n    Path(__file__).with_name(name).read_text()\n"
    plugin = load_search_config(write_project(tmp_path, appended=code)).plugin
    with pytest.raises(FileNotFoundError) as raised:
        plugin.load().read_notes()
    assert "add EVO_INCLUDE = ['notes.txt']" in format_error(raised.value)


def test_modules_of_the_same_name_do_not_mix(tmp_path, monkeypatch):
    Plugin(file="empty.py", text="").load()
    monkeypatch.setitem(sys.modules, "scoring", own_module := ModuleType("scoring"))
    first, second = (
        load_search_config(
            write_project(tmp_path / str(bonus), {"scoring.py": f"get_bonus = lambda: {bonus}"})
        )
        for bonus in (1, 2)
    )
    assert [config.plugin.load().get_bonus() for config in (first, second, first)] == [1, 2, 1]
    with pytest.raises(PluginError):
        Plugin(file="broken.py", text="1 / 0").load()
    assert sys.modules["scoring"] is own_module
    assert first.plugin.load().train(None, hyperparameters={}, total_timesteps=1, seed=0)(0) == 1


def test_another_process_needs_neither_the_originals_nor_the_extracted_copy(tmp_path):
    content = pickle.dumps(load_search_config(write_project(tmp_path)).plugin)
    write_project(tmp_path, {"scoring.py": "get_bonus = lambda: 0", "base.txt": "0"})
    code = "import pickle, sys; m = pickle.load(sys.stdin.buffer).load(); print(m.BASE + m.get_bonus())"
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code], input=content, cwd=tmp_path, env=variables)
    assert output == b"42\n"


def test_a_run_resumes_without_the_originals_and_accepts_a_corrected_module(tmp_path):
    project, path = tmp_path / "project", tmp_path / "run"
    evo.run(write_project(project), out=path, serial=True, quiet=True)
    shutil.rmtree(project)
    run = evo.resume(path, overrides={"search.mutations": 1}, serial=True, quiet=True)
    assert (len(run.candidates), run.goals["high"]["survivors"][0]["mean"]) == (2, 42)
    assert (path / "journal").read_text().count(encode_content(b"40")) == 2  # One for each start.

    write_project(project, {"agents/actions.py": "ACTION = 0\n"})
    run = evo.resume(path, overrides={"plugin": str(project / "problem.py")}, serial=True, quiet=True)
    assert run.config.plugin.read_files()["agents/actions.py"] == b"ACTION = 0\n"


@pytest.mark.parametrize("path", ["../outside.py", "/outside.py", "a/../../outside.py", ""])
def test_a_stored_path_cannot_leave_its_directory(path):
    plugin = {"file": "problem.py", "text": "", "files": {path: encode_content(b"")}}
    with pytest.raises(InputError, match="inside the plug-in's directory"):
        read_search_config(SETTINGS | {"plugin": plugin})


def test_stored_files_cannot_expand_beyond_the_limit():
    plugin = Plugin(file="problem.py", text="", files={"zeros": encode_content(bytes(MAX_TOTAL_BYTES + 1))})
    with pytest.raises(PluginError, match="exceeds the total"):
        plugin.load()


def test_a_plugin_without_files_is_stored_and_loaded_as_a_single_file():
    stored = {"file": "problem.py", "text": "NAME = __file__"}
    plugin = Plugin.model_validate(stored)
    assert (json.loads(plugin.model_dump_json()), plugin.load().NAME) == (stored, "problem.py")


@pytest.mark.parametrize("name", ["credentials.json", "wandb_api_key.txt", "server.pem", "prod.env"])
def test_a_credential_is_stored_only_by_its_exact_name(tmp_path, name):
    files = {f"assets/{name}": "", "assets/tokens.json": "", "assets/secret_room.txt": ""}
    code = "TEXTS = [path.read_text() for path in Path(__file__).with_name('assets').glob('*.*')]\n"
    expected = {*NEEDED, "assets/a.xml", "assets/tokens.json", "assets/secret_room.txt"}
    assert set(list_stored_files(write_project(tmp_path, files, code))) == expected
    code += f"EVO_INCLUDE = ['assets/{name}']"
    assert set(list_stored_files(write_project(tmp_path, files, code))) == {*expected, f"assets/{name}"}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"evo-plugins-{os.getuid()}"


def make_lazy_plugin(cache):
    text = f"def get_value():  # {cache}\n    import lazy_module\n    return lazy_module.VALUE"
    return Plugin(file="problem.py", text=text, files={"lazy_module.py": encode_content(b"VALUE = 7")})


def test_files_that_were_deleted_after_loading_are_extracted_again(cache):
    plugin = make_lazy_plugin(cache)
    plugin.load()
    shutil.rmtree(cache)
    assert plugin.load().get_value() == 7


@pytest.mark.parametrize("defect", ["mode", "symlink", "owner"])
def test_a_directory_that_another_user_could_write_to_is_rejected(cache, monkeypatch, defect):
    plugin, user_id = make_lazy_plugin(cache), os.getuid()
    plugin.load()
    if defect == "mode":
        cache.chmod(0o777)
    elif defect == "symlink":
        cache.symlink_to(cache.rename(cache.with_name("target")))
    else:
        cache.rename(cache.with_name(f"evo-plugins-{user_id + 1}"))
        monkeypatch.setattr(os, "getuid", lambda: user_id + 1)
    with pytest.raises(PermissionError, match="only this user can access"):
        plugin.load()


@pytest.mark.parametrize(
    ("source", "gym_source", "cause"),
    [
        ("import gym", None, "import of gym halted"),
        ("def Constant():\n    from gym import spaces", None, "import of gym halted"),
        ("import gym", "import numpy; numpy.bool8", "no attribute 'bool8'"),
        ("import gym\nConstant = gym.Env", "class Env: pass", "Env comes from the old gym package"),
    ],
)
def test_the_old_gym_package_is_named_with_the_fix(tmp_path, monkeypatch, source, gym_source, cause):
    files = {"problem.py": source} | ({"gym.py": gym_source} if gym_source else {})
    if not gym_source:
        monkeypatch.setitem(sys.modules, "gym", None)
    with pytest.raises(InputError, match=f"{cause}.*import gymnasium as gym") as raised:
        load_search_config(write_project(tmp_path, files))
    assert str(raised.value).count("evo needs Gymnasium") == 1
    Plugin(file="empty.py", text="").load()


def test_an_id_that_only_the_old_gym_package_has_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym.envs", SimpleNamespace(registry={"Maze-v0": None}))
    settings = SETTINGS | {"plugin": None, "environment": {"name": "gymnasium", "id": "Maze-v0"}}
    with pytest.raises(InputError, match="Maze-v0 is registered with the old gym package"):
        load_search_config(settings)
