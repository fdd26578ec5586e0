import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from evo.config.finals import FinalsSettings
from evo.config.goals import Goal
from evo.config.models import SearchConfig
from evo.config.resources import Resources
from evo.config.search import Rung, SearchSettings
from evo.spaces.fixed import FixedSpace
from evo.spaces.free import FreeSpace
from evo.spaces.rules import RulesSpace
from workers.learners.dqn.settings import DQN

DOCS = Path(__file__).parents[2] / "docs"
SECTIONS = {
    "": [SearchConfig],
    "goals.*.": [Goal],
    "space.": [FixedSpace, RulesSpace, FreeSpace],
    "search.": [SearchSettings],
    "search.rungs.*.": [Rung],
    "finals.": [FinalsSettings],
    "learner.": [DQN],
    "resources.": [Resources],
}
FIELDS = {
    prefix + name: field
    for prefix, models in SECTIONS.items()
    for model in models
    for name, field in model.model_fields.items()
    if name != "name"
}
ROW = re.compile(r"^\| `([\w.*]+)` \|([^|]*)\|", re.MULTILINE)
DOCUMENTED = {
    key: default.strip(" `")
    for page in ("config.md", "spaces.md", "search.md", "finals.md", "clusters.md")
    for key, default in ROW.findall((DOCS / page).read_text("utf-8"))
}


def test_the_reference_has_every_key_and_no_other():
    assert DOCUMENTED.keys() == FIELDS.keys()


@pytest.mark.parametrize(
    "key", [key for key, f in FIELDS.items() if isinstance(f.default, int | float | str)]
)
def test_the_reference_gives_the_real_default(key):
    assert YAML(typ="safe").load(DOCUMENTED[key]) == FIELDS[key].default


def test_links_between_pages_resolve():
    links = [
        (page, link)
        for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]
        for link in re.findall(r"\]\((?!https:)(\S+?)\)", page.read_text("utf-8"))
    ]
    assert links
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), (page, link)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_source_paths_in_the_docs_exist():
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    paths = re.findall(r"`((?:evo|workers|scripts|tests|configs)/[\w/]+\.\w+)`", text)
    assert paths
    assert not [path for path in paths if not (DOCS.parent / path).exists()]
