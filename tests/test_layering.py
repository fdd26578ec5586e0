"""The import graph, counting type-only and deferred imports."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROOT_PACKAGES = {"evo", "workers"}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ROOT_PACKAGES
    for path in (ROOT / package).rglob("*.py")
}
TREES = {module: ast.parse(path.read_text("utf-8")) for module, path in MODULES.items()}


def iterate_imports(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in MODULES else node.module for name in names)
            case ast.Call(args=[ast.Constant(value=name)]) if ast.unparse(node.func).endswith(
                "import_module"
            ):
                yield name


IMPORTS = {module: set(iterate_imports(tree)) for module, tree in TREES.items()}


def get_layer(module):
    return ".".join(module.split(".")[:2])


def is_inside(module, package):
    return f"{module}.".startswith(f"{package}.")


def find_importers(package):
    return {module for module, names in IMPORTS.items() if any(is_inside(name, package) for name in names)}


def test_each_layer_imports_only_those_below_it_in_the_docs():
    rows = re.findall(
        r"^\| (`(?:evo|workers)\..*?`) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M
    )
    depths = {name: depth for depth, row in enumerate(rows) for name in re.findall("`(.*?)`", row)}
    assert depths.keys() == set(map(get_layer, MODULES)) - ROOT_PACKAGES
    upward_imports = {
        (module, name)
        for module in MODULES.keys() - ROOT_PACKAGES
        for name in IMPORTS[module] & MODULES.keys() - ROOT_PACKAGES
        if get_layer(name) != get_layer(module) and depths[get_layer(name)] <= depths[get_layer(module)]
    }
    assert not upward_imports


@pytest.mark.parametrize("package", ["evo.search", "evo.execution", "evo.storage"])
@pytest.mark.parametrize(
    "implementation", ["workers.pong", "workers.environments.adapters", "workers.learners.dqn"]
)
def test_the_search_loop_imports_no_environment_or_learner(package, implementation):
    assert find_importers(implementation)
    assert package not in map(get_layer, find_importers(implementation))


@pytest.mark.parametrize("plan", ["evo.search", "evo.feedback.plan"])
def test_plans_do_not_import_storage(plan):
    assert plan in MODULES
    assert not [module for module in find_importers("evo.storage") if is_inside(module, plan)]


@pytest.mark.parametrize(
    ("class_pattern", "package"),
    [("Pong", "workers.pong"), ("ExternalEnvironment|Gymnasium|PettingZoo", "workers.environments.adapters")],
)
def test_only_its_own_package_branches_on_an_environment_class(class_pattern, package):
    branching_modules = {
        module
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "isinstance"
        and re.search(rf"\b({class_pattern})\b", ast.unparse(node.args[1]))
    }
    assert all(is_inside(module, package) for module in branching_modules), branching_modules


def test_only_the_bridge_process_imports_ray_besides_the_rllib_learners():
    importers = {
        module for module in find_importers("ray") if not is_inside(module, "workers.learners.rllib")
    }
    assert importers == {"evo.execution.ray_bridge", "evo.execution.ray_connection"}


def test_imports_have_no_cycles():
    graph = {module: names & MODULES.keys() for module, names in IMPORTS.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_loading_a_config_and_opening_a_run_import_nothing_slow():
    script = (
        "import sys, evo.cli, evo.reporting.terminal.api; [getattr(evo, name) for name in evo.__all__]; "
        "evo.config.loading.load_search_config('pong'); "
        "[evo.open_run(f'tests/evo/storage/stored/{name}') for name in ('format-1', 'format-1-study')]; "
        "print(*sys.modules)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True, text=True
    )
    slow = {"aiohttp", "gymnasium", "jinja2", "numba", "pandas", "ray", "scipy", "tensorboardX", "torch"}
    assert not slow & set(process.stdout.split())


def test_the_help_text_imports_neither_numpy_nor_pydantic_and_public_names_resolve():
    script = (
        "import sys, evo.cli; assert not {'numpy', 'pydantic'} & set(sys.modules); "
        "import evo.export.api; assert all(callable(getattr(evo, name)) for name in evo.__all__)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
