"""What the charts of fitness by parameter need from the config."""

from evo.config.models import SearchConfig
from evo.results.stored_run import Json
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse


def build_parameter_data(config: SearchConfig) -> Json:
    """Return the parameters that have a log range, and the hyperparameters of candidates that set none."""
    # As JSON, because a plug-in's classes are not loaded.
    settings = config.model_dump(mode="json", include={"space", "learner"})
    space, learner = settings["space"], settings["learner"]
    domains, defaults = space.get("hyperparameters", {}), learner.get("hyperparameters", learner)
    log_rules = _list_log_ranges(space["weights"]) if space["name"] == "rules" else []
    return {
        "logTerms": [str(Formula(((1.0, term),))) for rule in log_rules for _, term in parse(rule).terms],
        "logHyperparameters": _list_log_ranges(domains),
        "defaults": {name: defaults[name] for name in domains if name in defaults},
    }


def _list_log_ranges(domains: Json) -> list[str]:
    return [name for name, domain in domains.items() if isinstance(domain, dict) and domain.get("log")]
