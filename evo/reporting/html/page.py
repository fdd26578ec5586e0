"""Rendering templates, styles, scripts and a run's data into one HTML page."""

import base64
import gzip
import hashlib
import json
import shlex
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from evo import formatting
from evo.reporting.html import text_formatting
from evo.reporting.html.search import build_search_context
from evo.reporting.html.study import build_study_context
from evo.reporting.messages import extract_cause, list_notices
from evo.results.run import Run
from evo.results.stored_run import Json
from evo.results.study import Study

STYLES = ("colors", "page", "rewards", "controls", "tables", "charts", "narrow", "print")
SCRIPTS = ("elements", "tooltip", "view", "chart", "print", "intervals", "curves")
CANDIDATE_SCRIPTS = ("formula", "candidate", "history", "filter", "table")
CHART_SCRIPTS = ("parameter-axis", "parameters", "trade-offs", "timeline")
REPLAY_SCRIPTS = ("court", "path", "heatmap", "frames", "replay")
SEARCH_SCRIPTS = SCRIPTS + CANDIDATE_SCRIPTS + CHART_SCRIPTS + REPLAY_SCRIPTS
"""The scripts are concatenated, in this order, into one module."""
COMPRESSION_LEVEL = 4


def render_page(run: Run | Study) -> str:
    if isinstance(run, Study):
        template, context, script_names = "study.html", build_study_context(run), list(SCRIPTS)
    else:
        template, context, script_names = "search.html", build_search_context(run), list(SEARCH_SCRIPTS)
    plotly_script = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    page_script = "\n".join(_read_assets("scripts", "js", script_names))
    settings = context["settings"]
    context |= {
        "notices": list_notices(context["summary"]),
        "name": run.path.resolve().name,
        "run_path": shlex.quote(run.location),
        "environment_name": _get_environment_name(settings["environment"]),
        # Reports are shared, so include the plug-in's file name but not its source.
        "settings": settings | {"plugin": run.config.plugin and run.config.plugin.file},
        "styles": _read_assets("styles", "css", STYLES),
        "plotly_script": plotly_script,
        "page_script": page_script,
        "encoded_data": _encode_data(context["data"]),
        "security_policy": _build_security_policy([plotly_script, page_script]),
    }
    return _load_templates().get_template(template).render(context)


def _get_environment_name(environment: Json) -> str:
    """Return the display name, without the `module:` prefix that a Gymnasium id may have."""
    return str(environment.get("id") or environment.get("make") or environment["name"]).rpartition(":")[2]


@cache
def _load_templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters |= {
        "format_count": formatting.format_count,
        "format_duration": formatting.format_duration,
        "format_fitness": formatting.format_fitness,
        "format_hyperparameters": formatting.format_hyperparameters,
        "format_signed": text_formatting.format_signed,
        "format_bounds": text_formatting.format_bounds,
        "join_names": text_formatting.join_names,
        "extract_cause": extract_cause,
        "format_quantity": formatting.format_quantity,
        "split_terms": text_formatting.split_terms,
        "format_json": lambda settings: json.dumps(settings, indent=2, ensure_ascii=False),
    }
    return templates


def _encode_data(data: Json) -> str:
    """Return `data` as JSON, gzip and base64, which leaves room for Plotly beside 10,000 candidates."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), COMPRESSION_LEVEL, mtime=0)).decode()


def _read_assets(directory: str, suffix: str, names: Iterable[str]) -> list[str]:
    return [(files(__package__) / directory / f"{name}.{suffix}").read_text("utf-8") for name in names]


def _build_security_policy(scripts: list[str]) -> str:
    """Return a Content Security Policy that blocks every request, and every script except `scripts`."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"
