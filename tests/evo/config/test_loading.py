import pytest
from typer.testing import CliRunner

from evo import InputError
from evo.cli import app
from evo.config.loading import (
    is_study_config,
    load_config,
    load_new_config,
    load_search_config,
    parse_overrides,
    read_search_config,
    read_study_config,
)
from evo.config.presets import list_presets, read_preset_summary

CONFIG = """\
# Café
seed: 3
goals:
  win:
    fitness: margin
    opponents: [tracker]
    standard: won - lost
space:
  name: rules
  weights:
    won: [0, 1]
learner:
  learning_rate: 0.001
  double: true
search:
  population: 4
  rungs:
    - 500000
    - {steps: 1000000, games: 4}
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path.joinpath("search.yaml").relative_to(tmp_path)
    path.write_text(CONFIG, "utf-8")
    return path


def write_edited_config(path, old, new):
    assert old in CONFIG
    path.write_text(CONFIG.replace(old, new, 1), "utf-8")
    return path


def get_error_message(source, *assignments):
    with pytest.raises(InputError) as caught:
        load_search_config(source, parse_overrides(assignments))
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_change_neither_values_nor_line_numbers(path, encoding, newline):
    expected = load_search_config(path)
    path.write_text(CONFIG, encoding, newline=newline)
    assert load_search_config(path) == expected
    path.write_text(CONFIG.replace("margin", "marign"), encoding, newline=newline)
    assert get_error_message(path).startswith("search.yaml, line 5: goals.win.fitness: ")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.001", "1e-3"),
        ("0.001", "1E-3"),
        ("0.001", ".001"),
        ("1000000", "1e6"),
        ("1000000", "1.0e+6"),
        ("1000000", "1_000_000"),
        ("500000", "500_000"),
        ("500000", "0500000"),
        ("true", "True"),
        ("won - lost", "won \N{MINUS SIGN} lost"),
        ("search:", "finals:\n  # seeds: 9\nenvironment:\nsearch:"),
        ("seed: 3", "---\nseed: 3\nenvironment: pong"),
    ],
)
def test_equivalent_yaml_notations_give_the_same_config(path, old, new):
    expected = load_search_config(path)
    assert load_search_config(write_edited_config(path, old, new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed", "sead", 'line 2: sead: unknown key "sead". Did you mean "seed"?'),
        ("population", "size", 'line 16: search.size: unknown key "size". Choose from: max_train_steps, '),
        ("games", "game", 'line 19: search.rungs.1.game: unknown key "game". Did you mean "games"?'),
        ("margin", "marign", 'line 5: goals.win.fitness: unknown metric "marign". Did you mean "margin"?'),
        ("[tracker]", "[traker]", 'line 6: goals.win.opponents.0: unknown opponent "traker". Did you mean'),
        ("won: [", "wno: [", 'line 11: space.weights.wno: unknown feature "wno". Did you mean "won"?'),
        ("rules", "rule", 'line 9: space.name: unknown space "rule". Did you mean "rules"?'),
        ("seed: 3", "environment: {id: Taxi-v3}", "line 2: environment: these are not settings of pong"),
        ("    fitness: margin\n", "", "line 4: goals.win.fitness: this key is required."),
        ("  win:", "  1:", "line 4: goals.1: a name must be text. Put it in quotes."),
        ("[tracker]", "tracker", "line 6: goals.win.opponents: must be a list in [brackets], not 'tracker'."),
        ("n: 4", "n: 4.5", "line 16: search.population: must be a whole number, such as 500_000 or 1e6"),
        ("n: 4", "n: true", "line 16: search.population: must be a whole number"),
        (
            "n: 4",
            "n:",
            "line 16: search.population: must be a whole number, such as 500_000 or 1e6, not empty",
        ),
        ("n: 4", "n: '4'", "line 16: search.population: must be a number, not text. Write 4 without quotes."),
        ("name: rules", "name:", "line 9: space.name: must not be empty. Choose from: rules, "),
        ("seed: 3", "seed:\N{NO-BREAK SPACE}3", "line 2: this line has a no-break space"),
        ("seed: 3", "seed:\N{NO-BREAK SPACE}3\n\n# Goals", "line 2: this line has a no-break space"),
        ("# Caf", "```yaml\n# Caf", "line 1: YAML does not allow a backtick here."),
        ("n: 4", "n: 0", "line 16: search.population: must be greater than or equal to 1, not 0."),
        ("500000", "500k", "line 18: search.rungs.0.steps: must be a whole number"),
        ("500000", "500,000", "line 18: search.rungs.0.steps: must be a whole number"),
        ("1000000", "1,500", "line 19: search.rungs.1.500: a comma ends a value in {braces}. Write numbers"),
        ("1000000", "100", "line 19: search.rungs.1: must have more steps than the rung before (500,000)."),
        ("0.001", "0,001", "line 13: learner.learning_rate: must be a number, such as 0.5 or 1e-3"),
        ("0.001", ".nan", "line 13: learner.learning_rate: must be a finite number"),
        ("true", "yes", "line 14: learner.double: must be true or false, not 'yes'."),
        ("[0, 1]", "[]", "line 11: space.weights.won: must have at least 1 item"),
        ("won - lost", "won.real", "line 7: goals.win.standard: cannot read the formula 'won.real'"),
        ("search:", "seed: 4\nsearch:", 'line 15: found duplicate key "seed". Keep one of them.'),
        ("  population", "\tpopulation", "line 16: YAML does not allow tabs here. Use spaces."),
        ("search:", "---\nsearch:", "line 15: a config is one YAML document."),
        ("[tracker]", "[tracker", "line 7: expected ',' or ']', but got ':' (while parsing a flow sequence"),
        ("3", "!!python/object/apply:os.getpid []", "line 2: could not determine a constructor"),
    ],
)
def test_an_error_names_its_file_line_key_and_fix(path, old, new, message):
    assert get_error_message(write_edited_config(path, old, new)).startswith(f"search.yaml, {message}")


def test_several_errors_are_reported_together(path):
    path.write_text(CONFIG.replace("seed: 3", "seed: x").replace("0.001", "-1"), "utf-8")
    assert [line.split(": ")[1] for line in get_error_message(path).splitlines()] == [
        "seed",
        "learner.learning_rate",
    ]


def build_alias_expansion(merge):
    levels = (f"a{n + 1}: &a{n + 1} {merge % ', '.join([f'*a{n}'] * 9)}" for n in range(12))
    return "\n".join(["a0: &a0 {k: 1}", *levels]).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "expected keys such as goals and space"),
        (b"- 1", "expected keys such as goals and space"),
        (CONFIG.encode("cp1252"), "Save it as UTF-8."),
        (b"PK\x03\x04\x00", "Save it as UTF-8."),
        (b"seed: 2024-13-45", "put it in quotes"),
        (b"seed: !!bool maybe", "put it in quotes"),
        (b"seed: " + b"9" * 5_000, "cannot read a value"),
        (b"seed:\n" + b"- " * 2_000, "nested too deeply"),
        (b"#" * 1_000_001, "at most 1,000,000 bytes"),
        (build_alias_expansion("[%s]"), "with its aliases written out"),
        (build_alias_expansion("{<<: [%s]}"), "with its aliases written out"),
        (b"goals: &loop {win: *loop}", "an alias that contains itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_a_config_is_rejected(path, content, message):
    path.write_bytes(content)
    error_message = get_error_message(path)
    assert error_message.startswith("search.yaml: ")
    assert message in error_message


def test_a_missing_file_suggests_a_preset_and_a_directory_suggests_resuming(tmp_path):
    assert get_error_message("smoek").endswith('Did you mean "smoke"?')
    assert "evo resume" in get_error_message(tmp_path)
    assert "no such file" in get_error_message("~nobody-has-this-name/search.yaml")
    assert "no such file" in get_error_message("x" * 300)


def test_set_reads_values_as_the_file_does(path):
    assignments = [
        "search.rungs.1.steps=2e6",
        "finals.games = 1_0",
        "goals.win.fitness=won >= 1",
        "learner={}",
    ]
    config = load_search_config(path, parse_overrides(assignments))
    assert (config.search.total_timesteps, config.finals.games) == (2_000_000, 10)
    assert (config.goals["win"].fitness, config.learner.double) == ("won >= 1", False)


def test_set_changes_neither_an_aliased_section_nor_the_callers_mapping(path):
    write_edited_config(path, "space:", "  again: *win\nspace:").write_text(
        path.read_text("utf-8").replace("  win:", "  win: &win"), "utf-8"
    )
    goals = load_search_config(path, {"goals.again.fitness": "won"}).goals
    assert (goals["win"].fitness, goals["again"].fitness) == ("margin", "won")
    mapping = load_search_config(path).model_dump(mode="json")
    assert load_search_config(mapping, {"search.population": 9}).search.population == 9
    assert mapping["search"]["population"] == 4


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("seed", "--set seed: write key=value"),
        ("seed=x", "--set seed: seed: must be a whole number"),
        ("search.populaton=3", '--set search.populaton: search.populaton: unknown key "populaton". Did you'),
        ("search.rungs=[1", "--set search.rungs: expected ',' or ']'"),
        ("search.rungs.5.steps=1", '--set search.rungs.5.steps: there is no "5" inside that setting.'),
        ("seed.x=1", '--set seed.x: there is no "x" inside that setting.'),
    ],
)
def test_an_error_in_an_override_names_the_option(path, assignment, message):
    assert get_error_message(path, assignment).startswith(message)


def test_an_error_in_the_file_names_the_file_despite_overrides(path):
    assert get_error_message(write_edited_config(path, "n: 4", "n: 0"), "search.seeds=2").startswith(
        "search.yaml, line 16"
    )


def test_the_command_exits_with_2_and_starts_nothing(path):
    result = CliRunner().invoke(
        app, ["run", str(write_edited_config(path, "margin", "marign"))], catch_exceptions=False
    )
    assert result.exit_code == 2
    assert result.stderr == f"{get_error_message(path)}\n"
    assert [file.name for file in path.parent.iterdir()] == ["search.yaml"]


@pytest.mark.parametrize("name", list_presets())
def test_a_preset_has_a_summary_and_round_trips_through_json(name):
    assert (
        list_presets()[name].read_text("utf-8").startswith(f"# {read_preset_summary(list_presets()[name])}\n")
    )
    config = load_new_config(name)
    stored = config.model_dump(mode="json")
    assert (
        load_config(stored)
        == (read_study_config if is_study_config(stored) else read_search_config)(stored)
        == config
    )


def test_an_override_reaches_a_name_that_has_dots():
    rule = "moved*(ball_y < -0.97)*(ball_vy == 0)*(paddle_y < -0.98)"
    weights = load_search_config("pong-long", {f"space.weights.{rule}": [0.5]}).space.weights
    assert (len(weights), list(weights.values())[-2]) == (8, (0.5,))
    with pytest.raises(InputError, match=r"^--set space\.weights\.moved"):
        load_search_config("pong-long", {f"space.weights.{rule}": ["heavy"]})
