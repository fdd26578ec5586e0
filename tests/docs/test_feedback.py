import re
from pathlib import Path

import pytest
from pydantic_core import PydanticUndefined, to_jsonable_python
from ruamel.yaml import YAML

from evo.config.study import PublishedResult
from evo.config.study_settings import StudySettings
from workers.feedback.delays import NO_DELAY
from workers.feedback.pretraining import Pretraining
from workers.feedback.settings import FEEDBACK_LEARNERS
from workers.feedback.teachers import SimulatedTeacherConfig

SECTIONS = {
    "learners.*.": FEEDBACK_LEARNERS,
    "trainer.": [SimulatedTeacherConfig],
    "study.": [StudySettings],
    "published.*.": [PublishedResult],
    "encoder.": [Pretraining],
}
FIELDS = [
    (prefix + name, field.default)
    for prefix, models in SECTIONS.items()
    for model in models
    for name, field in model.model_fields.items()
    if name != "name"
]
PAGE = (Path(__file__).parents[2] / "docs" / "feedback.md").read_text("utf-8")
DOCUMENTED = dict(
    re.findall(r"^\| `(\w+\.[\w.*]+)` \|([^|]*)\|", PAGE.partition("## Reading")[0], re.MULTILINE)
)


def test_the_page_has_every_key_and_no_other():
    assert DOCUMENTED.keys() == dict(FIELDS).keys()


@pytest.mark.parametrize("key", DOCUMENTED)
def test_the_page_gives_the_real_defaults(key):
    documented = [YAML(typ="safe").load(text) for text in re.findall("`(.*?)`", DOCUMENTED[key])]
    defaults = [default for name, default in FIELDS if name == key and default is not PydanticUndefined]
    expected = [0 if default is NO_DELAY else to_jsonable_python(default) for default in defaults]
    assert all(value in expected for value in documented)
    assert all(value in documented for value in expected)
