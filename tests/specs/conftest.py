import textwrap
from pathlib import Path

import pytest

from gradfit.specs import load_spec, run_spec


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load():
    """Load YAML as spec.yaml. The version and data, unless it has them, go on its last lines."""

    def load_text(text):
        text = textwrap.dedent(text).strip("\n") + "\n"
        text += "version: 1\n" * ("version" not in text)
        line = "data: {columns: [x, y], rows: [[0, 1], [1, 3.5], [2, 4.5], [3, 7]]}\n"
        Path("spec.yaml").write_text(text + line * ("data:" not in text), encoding="utf-8")
        return load_spec("spec.yaml")

    return load_text


@pytest.fixture
def run(load):
    return lambda text: run_spec(load(text))
