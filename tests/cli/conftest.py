import json
from pathlib import Path
from typing import NamedTuple

import pytest

from gradfit.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} in JSON"))


@pytest.fixture(autouse=True)
def in_folder_with_data(tmp_path, monkeypatch):
    """line.csv has the optimum (1.15, 1.9). towns.csv is exactly 1 + 2 size + 10 (town is b)."""
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text("x,y\n0,1\n1,3.5\n2,4.5\n3,7\n")
    Path("towns.csv").write_text("size,town,price\n1,a,3\n2,b,15\n3,a,7\n4,b,19\n6,a,13\n")


@pytest.fixture
def gradfit(capsys):
    """Run the command: the words of the first argument, then any others as they are."""

    def run(words, *more):
        with pytest.raises(SystemExit) as ending:
            main([*words.split(), *map(str, more)])
        return Finished(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a package that offers each class named as a plugin."""

    def install_package(source, **plugins):
        module, site = f"extras_{tmp_path.name}", tmp_path / "site"
        info = site / "extras-1.0.dist-info"
        info.mkdir(parents=True)
        (site / f"{module}.py").write_text(source)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extras\nVersion: 1.0\n")
        lines = [f"{name} = {module}:{kind}" for name, kind in plugins.items()]
        (info / "entry_points.txt").write_text("\n".join(["[gradfit]", *lines]))
        monkeypatch.syspath_prepend(site)

    return install_package
