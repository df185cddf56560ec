import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOR_PLUGIN_AUTHORS = {"gradfit", "gradfit.drawing", "gradfit.numerics", "gradfit.report"}


def imports(folder):
    """Each (file, module, name or None) imported under a folder, inside functions too."""
    found = []
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found += [(path.name, alias.name, None) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                found += [(path.name, node.module, alias.name) for alias in node.names]
    assert found
    return found


def test_nothing_under_src_imports_the_built_in_plugins():
    assert [found for found in imports("src") if found[1].startswith("gradfit_plugins")] == []


def test_the_core_imports_nothing_around_it():
    allowed = {"attrs", "numpy", "pluggy", "threadpoolctl", *sys.stdlib_module_names}
    for file, module, _ in imports("src/gradfit/core"):
        assert module.startswith("gradfit.core") or module.split(".")[0] in allowed, file


def test_the_core_never_names_a_plugin():
    names = set(importlib.import_module("gradfit_plugins").__all__)
    for path in (ROOT / "src/gradfit/core").glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        words = {node.id for node in nodes if isinstance(node, ast.Name)}
        words |= {node.value for node in nodes if isinstance(node, ast.Constant)}
        assert not words & names, path


def test_built_in_plugins_use_only_what_any_author_can():
    for file, module, name in imports("plugins/gradfit_plugins"):
        if module.split(".")[0] == "gradfit":
            assert module in FOR_PLUGIN_AUTHORS, (file, module)
            assert name is None or name in importlib.import_module(module).__all__, (file, name)


@pytest.mark.parametrize("code", ["import gradfit", "gradfit.fit([1, 2, 3], [2, 4, 7])"])
def test_arrays_need_no_heavy_library(code):
    heavy = "{'pandas', 'scipy', 'matplotlib', 'narwhals', 'rich'} & set(sys.modules)"
    script = f"import sys, gradfit; {code}; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
