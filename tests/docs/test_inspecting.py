import re
from pathlib import Path

import pytest

import evo
from evo.config.loading import load_new_config

PAGE = Path(__file__).parents[2] / "docs" / "inspecting.md"
STORED = Path(__file__).parents[1] / "evo" / "storage" / "stored"
SHORT_TRAINING = {
    "search.rungs": [{"steps": steps, "games": 1, "game_steps": 100} for steps in (2_048, 4_096)],
    "finals.game_steps": 100,
}


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # A file takes precedence over the preset of its name. This one has shorter trainings.
    Path("smoke").write_text(load_new_config("smoke", SHORT_TRAINING).model_dump_json())
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    names = {}
    exec(example, names)
    assert len(names["run"].candidates) == 8
    assert capsys.readouterr().out.startswith(names["history"]["reward"])
    assert names["finals"]["win", names["best"]["id"]] == pytest.approx(names["best"]["mean"])


def test_every_table_is_listed_with_its_columns():
    rows = re.findall(
        r"^\| `(\w+)` \| [^|]+ \| ((?:`\w+`(?:, )?)+) \|$", PAGE.read_text("utf-8"), re.MULTILINE
    )
    listed = [(name, tuple(re.findall(r"\w+", columns))) for name, columns in rows]
    runs = [evo.open_run(STORED / name) for name in ("format-1", "format-1-study")]
    assert listed == [(name, table.columns) for run in runs for name, table in run.tables().items()]
