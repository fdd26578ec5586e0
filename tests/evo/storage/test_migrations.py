import copy
import json
from pathlib import Path

import pytest

import evo
from evo.config.loading import is_study_config, read_search_config, read_study_config
from evo.config.models import SearchConfig
from evo.config.search import SearchSettings
from evo.storage import migrations
from evo.storage.migrations import Migration, migrate_config
from evo.storage.records import FORMAT

STORED_DIRECTORY = Path(__file__).with_name("stored")
HEADERS = {path.parent.name: json.loads(path.read_text()) for path in STORED_DIRECTORY.glob("*/run.json")}
# The stored configs of release 0.3.0 for components that the stored runs do not use.
HEADERS |= json.loads((STORED_DIRECTORY / "format-1-configs.json").read_text())
ATARI = {"name": "gymnasium", "id": "ALE/Pong-v5", "layout": {"time_limit": None}}


def migrate_header(name):
    return migrate_config(HEADERS[name]["config"], HEADERS[name]["format"])


def validate_and_dump(config):
    read_config = read_study_config if is_study_config(config) else read_search_config
    return read_config(config).model_dump(mode="json")


@pytest.mark.parametrize("name", sorted(HEADERS))
def test_models_neither_add_drop_nor_change_a_key_of_a_migrated_config(name):
    migrated = migrate_header(name)
    assert validate_and_dump(migrated) == migrated, "add a migration to evo/storage/migrations.py"


def test_a_new_key_without_a_migration_is_detected():
    class NewSettings(SearchSettings):
        new_key: int = 1

    class NewConfig(SearchConfig):
        search: NewSettings

    migrated = migrate_header("format-1")
    dumped = NewConfig.model_validate(migrated).model_dump(mode="json")
    assert dumped == migrated | {"search": migrated["search"] | {"new_key": 1}}


@pytest.mark.parametrize("name", sorted(HEADERS))
def test_migration_copies_its_input_and_is_idempotent(name):
    original = copy.deepcopy(HEADERS[name]["config"])
    migrated = migrate_header(name)
    assert HEADERS[name]["config"] == original
    assert migrate_config(migrated, FORMAT) == migrated


def test_migrations_apply_in_order_from_the_stored_format(monkeypatch):
    steps = [
        Migration(number, lambda config, number=number: config["log"].append(number)) for number in (1, 2, 3)
    ]
    monkeypatch.setattr(migrations, "MIGRATIONS", steps)
    assert [migrate_config({"log": []}, number)["log"] for number in (1, 3, 4)] == [[1, 2, 3], [3], []]


def test_an_old_atari_environment_keeps_flat_observations_and_layout_version_1():
    replay = migrate_config({"environment": ATARI, "trainer": {"environment": ATARI}}, 1)
    for environment in (
        migrate_config({"environment": ATARI}, 1)["environment"],
        replay["environment"],
        replay["trainer"]["environment"],
    ):
        assert (environment["pixels"], environment["layout"]["version"]) == (False, 1)


def test_stored_values_and_plugin_sections_are_unchanged():
    environment = migrate_config({"environment": ATARI | {"pixels": True, "layout": {"version": 2}}}, 1)[
        "environment"
    ]
    assert (environment["pixels"], environment["layout"]["version"]) == (True, 2)
    plugin_config = {"environment": {"name": "maze", "layout": {"rows": 3}}, "learner": {"name": "table"}}
    assert migrate_config(plugin_config, 1) == plugin_config


def test_opening_and_executing_a_run_use_the_migrated_config(monkeypatch):
    def set_timeout(config):
        config["resources"]["timeout"] = 7.0

    monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, Migration(1, set_timeout)))
    search, study = (evo.open_run(STORED_DIRECTORY / name) for name in ("format-1", "format-1-study"))
    assert search.config.resources.timeout == study.config.resources.timeout == 7
    assert search.load_executable_config().resources.timeout == 7
