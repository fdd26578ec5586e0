"""State goals, get the reward signals that teach them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# `export` is both a subpackage and a function. Python binds the name to the subpackage at its first import
# only, so that import happens here and the binding is removed.
import_module("evo.export")
del globals()["export"]

if TYPE_CHECKING:
    from evo.analysis.api import analyze as analyze
    from evo.analysis.evaluation import evaluate as evaluate
    from evo.analysis.run_comparison import compare as compare
    from evo.analysis.stored_results import stored_ablation as stored_ablation
    from evo.analysis.stored_results import stored_cross_play as stored_cross_play
    from evo.analysis.verification.api import verify as verify
    from evo.analysis.verification.statistics import stored_verification as stored_verification
    from evo.api import resume as resume
    from evo.api import run as run
    from evo.errors import EvoError as EvoError
    from evo.errors import InputError as InputError
    from evo.execution.ask_tell.search import Search as Search
    from evo.execution.ask_tell.trials import Trial as Trial
    from evo.export.api import export as export
    from evo.feedback.session.api import teach as teach
    from evo.reporting.html.api import report as report
    from evo.reporting.tensorboard import write_tensorboard as write_tensorboard
    from evo.results.loader import open_run as open_run
    from evo.results.run import Run as Run
    from evo.results.study import Study as Study

_MODULES_BY_NAME = {
    "EvoError": "evo.errors",
    "InputError": "evo.errors",
    "Run": "evo.results.run",
    "Search": "evo.execution.ask_tell.search",
    "Study": "evo.results.study",
    "Trial": "evo.execution.ask_tell.trials",
    "analyze": "evo.analysis.api",
    "compare": "evo.analysis.run_comparison",
    "evaluate": "evo.analysis.evaluation",
    "export": "evo.export.api",
    "open_run": "evo.results.loader",
    "report": "evo.reporting.html.api",
    "resume": "evo.api",
    "run": "evo.api",
    "stored_ablation": "evo.analysis.stored_results",
    "stored_cross_play": "evo.analysis.stored_results",
    "stored_verification": "evo.analysis.verification.statistics",
    "teach": "evo.feedback.session.api",
    "verify": "evo.analysis.verification.api",
    "write_tensorboard": "evo.reporting.tensorboard",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that each command loads only what it needs."""
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'evo' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
