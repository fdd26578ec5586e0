import re
from pathlib import Path

from ruamel.yaml import YAML

from workers.learners.ppo.settings import PPO

PAGE = (Path(__file__).parents[2] / "docs" / "ppo.md").read_text("utf-8")


def test_the_page_gives_every_key_with_its_default():
    rows = re.findall(r"^\| `(\w+)` \| `([^`]+)`", PAGE, re.MULTILINE)
    documented = {key: YAML(typ="safe").load(text) for key, text in rows}
    assert documented == PPO().model_dump(mode="json", exclude={"name"})
