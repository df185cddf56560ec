import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

EXTRAS = '''
import gradfit

class Doubled:
    """Twice the squared error."""

    @gradfit.hookimpl
    def pointwise_cost(self, z, y):
        return (z - y) ** 2, 2 * (z - y)

class Chatty:
    @gradfit.hookimpl
    def on_iteration(self, state):
        print("step", state.iteration)

class Impatient:
    @gradfit.hookimpl
    def on_iteration(self, state):
        if state.iteration == 3:
            raise KeyboardInterrupt
'''


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE, **options
    )


def test_version(gradfit):
    assert gradfit("--version") == (0, f"gradfit {metadata.version('gradfit')}\n", "")


def test_help_loads_no_heavy_library():
    done = python("-X", "importtime", "-m", "gradfit", "--help", stderr=subprocess.PIPE, text=True)
    loaded = {line.split()[-1].partition(".")[0] for line in done.stderr.splitlines()}
    assert "predict" in done.stdout
    assert "numpy" in loaded
    assert not loaded & {"pandas", "scipy", "matplotlib"}


def test_every_option_is_in_the_reference(gradfit):
    page = (Path(__file__).parents[2] / "docs/reference/command-line.md").read_text("utf-8")
    helps = " ".join(gradfit(f"{name} --help").out for name in ("fit", "run", "predict", "explore"))
    options = {word.strip(".,`") for word in helps.split() if word.startswith("--")} - {"--help"}
    assert len(options) > 30
    assert {option for option in options if f"`{option}" not in page} == set()


def test_listings(gradfit):
    assert "ridge(strength, standardize=True" in gradfit("plugins").out
    assert "quadratic-fit" in gradfit("specs").out
    assert gradfit("schema").json["required"] == ["version", "data"]


def test_a_broken_plugin_is_named_and_takes_nothing_down(gradfit, install):
    install(EXTRAS, doubled="Doubled", gone="Absent", ridge="Doubled")
    listed = gradfit("plugins --json")
    assert listed.status == 0
    extras = {p["name"]: p["kind"] for p in listed.json if p["package"] == "extras"}
    assert extras == {"doubled": "cost", "gone": "broken", "ridge": "broken"}
    assert "'gone' from extras is broken" in gradfit("plugins").out
    assert '"doubled"' in gradfit("schema").out
    assert gradfit("fit line.csv --cost doubled --json").json["cost"] == pytest.approx(0.1125)
    assert gradfit("fit line.csv --plugin gone").status == 2


def test_what_a_plugin_prints_does_not_spoil_the_json(gradfit, install):
    install(EXTRAS, chatty="Chatty")
    done = gradfit("fit line.csv --plugin chatty --json")
    assert done.json["status"] == "converged"
    assert "step 0" in done.err


def test_ctrl_c_prints_the_fit_so_far(gradfit, install):
    install(EXTRAS, impatient="Impatient")
    done = gradfit("fit line.csv --plugin gradient_descent --plugin impatient --json")
    assert (done.status, done.json["status"], done.json["iterations"]) == (0, "stopped", 3)

    text = "version: 1\ndata: {file: line.csv}\nplugins: [gradient_descent, impatient]"
    Path("slow.yaml").write_text(text)
    done = gradfit("run slow.yaml titanic --json")
    assert (done.status, [(run["iterations"], run["passed"]) for run in done.json]) == (
        130,
        [(3, False)],
    )


def test_a_terminal_gets_progress_and_any_encoding_gets_the_table():
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    done = python("-m", "gradfit", "fit", "line.csv", stderr=theirs, env=environment)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"Reading" in shown
    assert b"intercept" in done.stdout
    assert b"\x1b" not in done.stdout


def test_a_plain_fit_loads_only_what_it_needs():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import gradfit.cli"
    arguments = "['fit', 'line.csv', '--cost', 'squared_error']"
    loaded = python("-c", f"{code}; gradfit.cli.main({arguments})", text=True).stdout.split()
    assert "gradfit.specs" in loaded
    unwanted = "matplotlib jinja2 ruamel.yaml scipy pydantic rich.progress gradfit.selection"
    assert not {*unwanted.split(), "gradfit.drawing"} & set(loaded)
