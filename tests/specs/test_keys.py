from typing import Annotated, Literal

import attrs
import pytest
from click.testing import CliRunner

from gradfit import DataOptions
from gradfit.cli.arguments import command
from gradfit.specs import spec_schema
from gradfit.specs.keys import keys_for
from gradfit.tables import ReadOptions


@pytest.mark.parametrize("owner", [DataOptions, ReadOptions])
def test_every_option_is_a_described_key(owner):
    described = spec_schema()["properties"]["data"]["properties"]
    for field in attrs.fields(owner):
        name = field.metadata.get("name", field.name)
        assert (name in described) != (field.metadata.get("kind") == "internal")
        assert name not in described or described[name]["description"]


def test_a_new_field_becomes_a_flag():
    @attrs.frozen
    class Options:
        """Some options.

        Attributes:
            mood: How it feels.
        """

        mood: Literal["calm", "wild"] | None = None
        share: float = 0.5
        quiet: bool | None = None
        group_by: tuple = attrs.field(default=(), metadata={"kind": "columns", "name": "by"})

    def ask(*, given: Annotated[dict, keys_for(Options)]):
        seen.update(given)

    app, seen = command(ask), {}
    CliRunner().invoke(app, ["--mood", "calm", "--share", "0", "--no-quiet", "--by", "a,b"])
    assert seen == {"mood": "calm", "share": 0, "quiet": False, "by": ["a", "b"]}
    assert "How it feels." in CliRunner().invoke(app, ["--help"]).output


def test_categories_are_read_as_text_and_listed_levels_are_kept(load):
    keys = "categorical: zip, absorb: [firm], levels: {dose: [NA, 2]}, cluster: firm"
    data = load(f"data: {{file: a.csv, {keys}}}").data
    assert data.read_options.text == ("zip", "firm", "dose")
    assert data.read_options.kept_words == data.fit_options["levels"] == {"dose": ("NA", "2")}


def test_a_plugin_that_shows_intervals_gets_the_specs_own(run):
    plugins = "[coefficient_plot: {level: 0.5}, html_report]"
    (fit,) = run(f"errors: sandwich\nlevel: 0.8\nplugins: {plugins}").runs
    shown = [(plugin.errors, plugin.level) for plugin in fit.result.plugins]
    assert shown == [("sandwich", 0.5), ("sandwich", 0.8)]
    assert "80% low" in fit.result.files[1].read_text("utf-8")
