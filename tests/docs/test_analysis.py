import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_python_example_runs_on_a_run_of_the_first_format(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "tests/evo/storage/stored/format-1", tmp_path / "runs/pong")
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/analysis.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec(example, names)
    (survivor,) = names["results"]["ablation"]["win"]
    assert survivor["by_seed"] == names["run"].goals["win"]["survivors"][0]["by_seed"]
    assert len(capsys.readouterr().out.splitlines()) == len(survivor["terms"]) > 0
    assert names["matrix"] == names["results"]["cross_play"]["goals"]["win"]
