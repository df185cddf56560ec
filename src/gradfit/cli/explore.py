"""`gradfit explore`."""

from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from gradfit.cli import terminal
from gradfit.cli.arguments import check_outputs, listed, text_option, with_flags
from gradfit.cli.model_options import model_plugins
from gradfit.core.errors import InputError
from gradfit.core.output import Output
from gradfit.core.plugin import Plugin
from gradfit.specs import Spec, load_spec
from gradfit.specs.data import Data, Tables
from gradfit.specs.keys import DATA_KEYS
from gradfit.specs.loading import SUFFIXES
from gradfit.specs.running import fit_spec
from gradfit.specs.spec import VERSION
from gradfit.specs.sweep import expand, inputs_of

Text = str | None
Texts = list[str] | None


@with_flags("data_options", DATA_KEYS)
def explore(
    source: Annotated[
        Path, typer.Argument(metavar="SPEC|FILE", help="A spec, a built-in name, or a table.")
    ],
    *,
    output: Annotated[Path, text_option("PAGE.html", "Where to write.")] = Path("explore.html"),
    steps: Annotated[int | None, text_option("N", "The most in a run. Default: 300.")] = None,
    coefficients: Annotated[Texts, text_option("A,B", "The two on the contours.")] = None,
    target: Annotated[Text, text_option("COLUMN", "What to predict. Default: the last.")] = None,
    cost: Annotated[Text, text_option("NAME", "The cost. Default: by the target.")] = None,
    plugin: Annotated[Texts, text_option("'name: {option: value}'", "Add a plugin.")] = None,
    data: Annotated[Path | None, text_option("FILE", "Use this in place of the spec's.")] = None,
    data_options: dict[str, Any],
) -> None:
    """Write a page with sliders for the learning rate and the step."""
    from gradfit.explore.runs import only_observes  # the other commands need not load it

    data_options |= {"target": target} if target else {}
    if source.suffix.lower() in SUFFIXES or not (source.suffix or source.is_file()):
        spec = load_spec(source).using(data, **data_options)
    else:
        table = Data(file=[str(source)], **data_options)
        spec = Spec(version=VERSION, title=f"Gradient descent on {source.name}", data=table)
    if spec.how_to_supply:
        raise InputError(f"{spec.name} needs your data. {spec.how_to_supply}")
    added, _ = model_plugins(cost, None, None, None, None, plugin or [])
    spec = attrs.evolve(spec, plugins=[*spec.plugins, *added])
    check_outputs([output], inputs_of(spec))

    variants = [variant.spec for variant in expand(spec)]
    # The middle of a sweep of rates is more likely to work than either end.
    rates = any(setting.endswith(".learning_rate") for setting in spec.sweep)
    chosen = variants[(len(variants) - 1) // 2 if rates else 0]
    fitting = [entry for entry in chosen.plugins if not only_observes(entry.create())]
    chosen = attrs.evolve(chosen, plugins=fitting, holdout=None, cv=None)
    with Tables(terminal.read_showing_progress) as tables, terminal.stdout_kept_clean():
        result = fit_spec(chosen, tables, Output()).result
        choices = _swept_choices(variants) | ({} if steps is None else {"steps": steps})
        page = result.explore(coefficients=listed(coefficients), title=spec.heading, **choices)
    page.save(output)
    terminal.say(f"Wrote {output}")


def _swept_choices(variants: list[Spec]) -> dict[str, Any]:
    """The update rules and the starts among which a sweep chooses, as the page's own choices."""
    from gradfit.explore.page import MAX_CHOICES

    plugins = [entry.create(spec.seed) for spec in variants for entry in spec.plugins]
    swept: dict[str, dict[Any, Any]] = {
        "rules": {type(plugin): plugin for plugin in plugins if "take_step" in Plugin(plugin)},
        "starts": {str(spec.initial_theta): spec.initial_theta for spec in variants},
    }
    return {key: [*each.values()][:MAX_CHOICES] for key, each in swept.items() if len(each) > 1}
