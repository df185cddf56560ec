"""Every example in the README and the docs runs, and the site has a page for everything.

A page's blocks run from top to bottom in one empty folder, with a copy of `specs/`:

- a block with `title="name"` is first written to that file;
- `python` blocks share one namespace, and one that should warn says `# warns`;
- each `$ gradfit ...` line of a `console` block must exit 0, or as its `# exit N` says;
- `<!-- needs: titanic/train.csv -->` copies in reference data, or skips the rest without it.
"""

import base64
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import tomllib
import types
import warnings
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PARTS = re.compile(
    r"^ *<!-- needs: (?P<needs>[^\n]+) -->$"
    r"|^(?P<fence> *`{3,})(?P<language>\w*)(?P<options>[^\n]*)\n(?P<code>.*?)^(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ (gradfit\b(?:.*\\\n)*.*)", re.MULTILINE)


def run_page(page, namespace, reference_data):
    text = page.read_text("utf-8")
    for part in PARTS.finditer(text):
        if part["needs"]:
            for name in part["needs"].split():
                shutil.copy(reference_data() / name, ".")
            continue
        code = textwrap.dedent(part["code"])
        if title := re.search(r'title="([^"]+)"', part["options"]):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(code, "utf-8")
        if part["language"] == "python":
            lines_above = "\n" * text.count("\n", 0, part.start("code"))  # for true line numbers
            run_python(compile(lines_above + code, str(page), "exec"), namespace, "# warns" in code)
        elif part["language"] == "console":
            for command in COMMAND.findall(code):
                run_command(command.replace("\\\n", " "))


def run_python(code, namespace, warns):
    with pytest.warns() if warns else warnings.catch_warnings():
        exec(code, namespace)


def run_command(line):
    command, _, status = line.partition("# exit ")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        command, shell=True, env={**os.environ, "PATH": path}, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == int(status[:1] or 0), f"$ {line}\n{done.stdout}{done.stderr}"
    assert "Traceback" not in done.stderr, f"$ {line}\n{done.stderr}"


@pytest.fixture
def run(tmp_path, monkeypatch, request):
    shutil.copytree(ROOT / "specs", tmp_path / "specs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    return lambda page: run_page(
        page, vars(module), lambda: request.getfixturevalue("reference_data")
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if PARTS.search(page.read_text("utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_run(page, run):
    run(page)


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (
            "```python\na = 1\n```\n\n- item\n\n    ```python\n    1 / (a - 1)\n    ```\n",
            "division",
        ),
        ("```console\n$ gradfit fit \\\n    absent.csv\n```\n", "absent.csv"),
        ("```console\n$ gradfit --help  # exit 2\n```\n", "--help"),
    ],
)
def test_a_broken_example_is_caught(text, failure, run, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises((AssertionError, ZeroDivisionError), match=failure):
        run(tmp_path / "page.md")


def test_each_spec_has_its_page():
    specs = {path.stem for path in (ROOT / "specs").glob("*.yaml")}
    pages = {path.stem: path for path in (ROOT / "docs" / "experiments").glob("*.md")}
    assert specs == pages.keys() - {"index"}
    for name in specs:
        lesson, directive, _ = (
            pages[name].read_text("utf-8").partition(f"<!-- generated: experiment {name} -->")
        )
        assert directive, name
        assert lesson.startswith("# "), name
        assert f"gradfit run {name}" in lesson, name


def test_the_nav_lists_every_page_and_no_other():
    listed = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(
        page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]
    )


def test_the_site_turns_maths_into_mathml_and_lists_every_plugin(monkeypatch):
    pytest.importorskip("mkdocstrings_handlers.python")
    markdown = pytest.importorskip("markdown")
    monkeypatch.syspath_prepend(ROOT)
    page = markdown.markdown(
        "Rate $\\alpha < 2$, not `$x$`.\n\n"
        "$$\n\\begin{aligned} a &< \\frac{b}{c} \\end{aligned}\n$$\n\n<!-- generated: plugins -->",
        extensions=["tables", "pymdownx.arithmatex", "website.extension"],
        extension_configs={"pymdownx.arithmatex": {"generic": True}},
    )
    assert re.findall(r'<math [^>]*display="(\w+)"', page) == ["inline", "block"]
    assert re.findall(r"<mi>(.*?)</mi>", page)[1:] == ["a", "b", "c"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert set(re.findall(r"<h3><code>(\w+)", page)) == set(project["entry-points"]["gradfit"])


def test_each_hook_has_a_row_on_a_page_and_so_its_types(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from website.hook_signatures import SPECS, signatures_for

    pages = (page.read_text("utf-8").splitlines() for page in (ROOT / "docs/hooks").glob("*.md"))
    assert set(re.findall(r"def (\w+)", "".join(map(signatures_for, pages)))) == set(SPECS)


def test_the_site_adds_types_search_words_and_an_installable_download(monkeypatch):
    pytest.importorskip("mkdocstrings_handlers.python")
    markdown = pytest.importorskip("markdown")
    monkeypatch.syspath_prepend(ROOT)
    page = markdown.markdown(
        "Sandwich errors.\n\n| hook |\n|---|\n| `map_features(x)` |\n\n"
        "<!-- generated: download -->",
        extensions=["tables", "fenced_code", "website.extension"],
    )
    assert "robust standard errors" in page
    assert "def map_features(self, x: Array" in page
    assert "(rows, new columns)" in page
    archive = zipfile.ZipFile(io.BytesIO(base64.b64decode(re.search(r'base64,(.+?)"', page)[1])))
    project = tomllib.loads(archive.read("gradfit/pyproject.toml").decode())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    named = [project["project"]["readme"], *project["project"]["license-files"]]
    for needed in [*named, *wheel["packages"], *wheel["force-include"]]:
        assert any(name.startswith(f"gradfit/{needed}") for name in archive.namelist()), needed
