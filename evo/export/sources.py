"""Renders the exported modules that compute a reward and the learner's observations."""

from dataclasses import dataclass, field, replace

from evo.config.models import SearchConfig
from evo.config.study import StudyConfig
from evo.errors import InputError
from evo.export.plugin import prune_evo_dependencies
from evo.export.rendering import render_template
from workers.environments.capabilities import ExportSpec, SourceTemplate
from workers.environments.interface import SELF, Environment
from workers.environments.wrappers.time_aware import uses_timestep
from workers.formulas.parsing import parse
from workers.formulas.python import to_python_expression, to_python_terms
from workers.plugins import Plugin

REWARD_FILE, VIEW_FILE, PLUGIN_FILE = "reward.py", "view.py", "plugin.py"
LINE_LENGTH = 100

_REWARD_ONLY_HEADER = '''"""A reward, as a function of one step's features."""

from collections.abc import Mapping

import numpy as np


'''


@dataclass
class Sources:
    files: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What is missing from the files, and why."""


def render_reward_sources(config: SearchConfig | StudyConfig, reward: str) -> Sources:
    """Render the files without executing the plug-in, so `config` may be read-only."""
    function, spec = _format_reward_function(reward), _get_export_spec(config)
    if spec is None:
        note = "No wrappers: the environment is external or a plug-in's class. Call reward() on its features."
        return Sources({REWARD_FILE: f"{_REWARD_ONLY_HEADER}{function}\n"}, [note])
    plugin = _render_plugin(config.plugin, spec) if config.plugin and spec.imports_plugin else Sources()
    template = replace(spec.reward, definitions={**spec.reward.definitions, "reward": function})
    files = {
        REWARD_FILE: render_template(template, imports=["plugin"] if plugin.files else []),
        **plugin.files,
        VIEW_FILE: _render_view(spec.view, config, reward),
    }
    return Sources(files, plugin.notes)


def _get_export_spec(config: SearchConfig | StudyConfig) -> ExportSpec | None:
    # In a read-only config, a plug-in's environment is unresolved.
    environment: object = config.environment
    if not isinstance(environment, Environment):
        return None
    self_play = isinstance(config, SearchConfig) and any(
        SELF in opponents for opponents in config.group_goals_by_opponents()
    )
    return environment.get_export_spec(self_play=self_play)


def _render_view(template: SourceTemplate, config: SearchConfig | StudyConfig, reward: str) -> str:
    description = config.environment.describe()
    # A study's learner never sees the reward, so it does not observe the timestep either.
    observes_timestep = isinstance(config, SearchConfig) and uses_timestep(description, reward)
    scale = description.clock.span if description.clock and observes_timestep else None
    return render_template(replace(template, constants={**template.constants, "TIMESTEP_SCALE": scale}))


def _format_reward_function(reward: str) -> str:
    formula = parse(reward)
    body = f"float({to_python_expression(formula)})"
    if len(body) > LINE_LENGTH - len("    return "):
        body = "\n        ".join(["float(", *to_python_terms(formula)]) + "\n    )"
    return (
        "def reward(features: Mapping[str, float]) -> float:\n"
        f'    """{formula}"""\n'
        "    f = {name: np.float32(value) for name, value in features.items()}  # Rounded as in training.\n"
        f"    return {body}"
    )


def _render_plugin(plugin: Plugin, spec: ExportSpec) -> Sources:
    pruned, notes = prune_evo_dependencies(plugin.text), []
    if missing_features := pruned.removed_names.intersection(spec.plugin_features):
        raise InputError(
            f"{plugin.file}: the feature {min(missing_features)} depends on evo's own code, "
            "so it cannot be exported as a standalone file."
        )
    if pruned.removed_statements:
        heading = f"{PLUGIN_FILE} omits these statements of {plugin.file}, which depend on evo:"
        notes.append("\n  ".join([heading, *pruned.removed_statements]))
    if spec.plugin_factory in pruned.removed_names:
        notes.append(f"make_game() will not work: {spec.plugin_factory} depends on evo's own code.")
    return Sources({PLUGIN_FILE: pruned.text}, notes)
