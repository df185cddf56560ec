import ast
import graphlib
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from gradfit import registry

ROOT = Path(__file__).parents[1]
FOR_PLUGIN_AUTHORS = {
    "gradfit",
    "gradfit.display",
    "gradfit.drawing",
    "gradfit.inference",
    "gradfit.numerics",
    "gradfit.report",
    "gradfit.tables",
}
# A part may import those before it.
LAYERS = [
    "core",
    *("files", "naming", "options", "registry", "display"),
    "numerics",
    *("tables", "inputs"),
    "terms",
    "fitting",
    *("inference", "drawing", "explore"),
    *("api", "selection"),
    *("report", "teaching", "specs", "cli", "sklearn", "testing", "__main__"),
]

MODULES = {
    ".".join(path.relative_to(ROOT / folder).with_suffix("").parts).removesuffix(".__init__"): path
    for folder, package in [("src", "gradfit"), ("plugins", "gradfit_plugins")]
    for path in (ROOT / folder / package).rglob("*.py")
}


def nodes(module):
    return ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8")))


def imports(package):
    """Each (importer, module, name or None) in a package, inside functions and for types too."""
    found = []
    for importer in (name for name in MODULES if f"{name}.".startswith(f"{package}.")):
        for node in nodes(importer):
            if isinstance(node, ast.Import):
                found += [(importer, alias.name, None) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{importer} has a relative import"
                found += [(importer, node.module, alias.name) for alias in node.names]
    assert found
    return found


def own_imports(package):
    """Each (importer, imported) pair of our own modules."""
    for importer, module, name in imports(package):
        imported = f"{module}.{name}" if f"{module}.{name}" in MODULES else module
        if imported in MODULES and imported != importer:
            yield importer, imported


def test_each_layer_imports_only_those_before_it():
    def layer(module):
        return len(LAYERS) if module == "gradfit" else LAYERS.index(module.split(".")[1])

    pairs = own_imports("gradfit")
    upward = [pair for pair in pairs if layer(pair[0]) < layer(pair[1])]
    assert not upward, str(upward)


@pytest.mark.parametrize("package", ["gradfit", "gradfit_plugins"])
def test_there_is_no_import_cycle(package):
    graph = graphlib.TopologicalSorter()
    for importer, imported in own_imports(package):
        graph.add(importer, imported)
    assert len(list(graph.static_order())) > 30


def test_nothing_under_src_imports_the_built_in_plugins():
    assert [found for found in imports("gradfit") if found[1].startswith("gradfit_plugins")] == []


def test_the_core_imports_nothing_around_it():
    allowed = {"attrs", "numpy", "pluggy", "threadpoolctl", *sys.stdlib_module_names}
    for importer, module, _ in imports("gradfit.core"):
        assert module.startswith("gradfit.core") or module.split(".")[0] in allowed, importer


@pytest.mark.parametrize("module", [name for name in MODULES if name.startswith("gradfit.core.")])
def test_the_core_never_names_a_plugin(module):
    classes = set(importlib.import_module("gradfit_plugins").__all__)
    spec_names = {entry.name for entry in registry.installed()}
    assert "SquaredError" in classes
    assert "squared_error" in spec_names
    assert not classes & {node.id for node in nodes(module) if isinstance(node, ast.Name)}
    texts = {node.value for node in nodes(module) if isinstance(node, ast.Constant)}
    assert not (classes | spec_names) & texts


def test_built_in_plugins_use_only_what_any_author_can():
    for importer, module, name in imports("gradfit_plugins"):
        if module.split(".")[0] == "gradfit":
            assert module in FOR_PLUGIN_AUTHORS, (importer, module)
            assert name is None or name in importlib.import_module(module).__all__, (importer, name)


@pytest.mark.parametrize("code", ["import gradfit", "gradfit.fit([1, 2, 3], [2, 4, 7])"])
def test_arrays_need_no_heavy_library(code):
    heavy = "{'pandas', 'pyarrow', 'scipy', 'matplotlib', 'narwhals', 'rich'} & set(sys.modules)"
    script = f"import sys, gradfit; {code}; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
