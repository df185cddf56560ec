"""`gradfit explore`."""

from pathlib import Path
from typing import Annotated, Any

import attrs

from gradfit.cli import terminal
from gradfit.cli.arguments import (
    CostName,
    DataFlags,
    Flag,
    Plugins,
    Target,
    Texts,
    check_outputs,
    listed,
)
from gradfit.cli.model_options import model_plugins
from gradfit.core.errors import FitError, InputError
from gradfit.core.plugin import Plugin
from gradfit.specs import Spec, load_spec
from gradfit.specs.data import Data, Tables
from gradfit.specs.fitting import fit_alone, with_choice
from gradfit.specs.loading import SUFFIXES
from gradfit.specs.spec import VERSION
from gradfit.specs.sweep import expand, inputs_of


def explore(
    source: Annotated[Path, Flag("SPEC|FILE")],
    *,
    output: Annotated[Path, Flag("PAGE.html", "Left out, explore.html.")] = Path("explore.html"),
    steps: Annotated[int | None, Flag("N", "The most steps in a run. Left out, 300.")] = None,
    coefficients: Annotated[Texts, Flag("A,B", "The two that the contours show.")] = None,
    target: Target = None,
    cost: CostName = None,
    plugin: Plugins = None,
    data: Annotated[Path | None, Flag("FILE", "Use this in place of the spec's data.")] = None,
    data_options: DataFlags,
) -> None:
    """Write a page with sliders for the learning rate and the step.

    Give it a spec, the name of a built-in one, or a table.
    """
    data_options |= {"target": target} if target else {}
    if source.suffix.lower() in SUFFIXES or not (source.suffix or source.is_file()):
        spec = load_spec(source).using(data, **data_options)
    elif data:
        raise InputError(f"--data replaces a spec's data, and {source} is a table. Give only one.")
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
    with Tables(terminal.read_showing_progress) as tables, terminal.stdout_kept_clean():
        try:
            chosen = with_choice(chosen, tables)[0] if chosen.choose else chosen
        except FitError as error:
            raise InputError(f"No candidate could be scored. {error}") from None
        result = fit_alone(chosen, tables)
        swept = _swept_choices(variants)
        choices = swept | ({} if steps is None else {"steps": steps})
        page = result.explore(coefficients=listed(coefficients), title=spec.heading, **choices)
    page.save(output)
    for note in result.dataset.notes:
        terminal.say(f"Note: {note}")
    if variants[1:] and not (rates or swept):
        terminal.say("Note: The page shows the sweep's first run. `gradfit run` compares them all.")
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
