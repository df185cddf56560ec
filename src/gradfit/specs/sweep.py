"""A spec's `sweep`: one variant of the spec for each combination of the values listed."""

import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gradfit.core.errors import InputError
from gradfit.specs.expectations import Expect
from gradfit.specs.plugin_entry import PluginEntry
from gradfit.specs.spec import SUMMARY_KEYS, RunEntry, Spec
from gradfit.specs.structure import Fault, Place, keys_of, structure, suggest

MAX_RUNS = 100
ADDED_PLUGIN = "plugin"
_FIT_KEYS = ("data", "seed", "initial_theta", "fit_intercept", "holdout", "cv", "split")
_SPEC_KEYS = (*_FIT_KEYS, *SUMMARY_KEYS)


class Variant(NamedTuple):
    """One run, before it is fitted."""

    spec: Spec
    settings: dict[str, Any]
    label: str
    expects: list[Expect]


def expand(spec: Spec) -> list[Variant]:
    """The runs of a spec, the last setting varying fastest. Without a sweep there is one."""
    for setting, values in spec.sweep.items():
        if not values:
            raise Fault(("sweep", setting), f"The sweep lists no values for {setting!r}.")
    if math.prod(map(len, spec.sweep.values())) > MAX_RUNS:
        raise Fault(("sweep",), f"The sweep has more runs than the limit of {MAX_RUNS}.")
    if spec.runs and not spec.sweep:
        raise Fault(("runs",), "'runs' describes the runs of a sweep, and there is no 'sweep'.")
    grid = itertools.product(*(range(len(values)) for values in spec.sweep.values()))
    variants = [_variant(spec, dict(zip(spec.sweep, point, strict=True))) for point in grid]
    for position, entry in enumerate(spec.runs):
        picked = _picked(entry, variants, ("runs", position))
        for at in picked:
            variants[at].expects.extend([entry.expect] if entry.expect else [])
            variants[at] = variants[at]._replace(label=entry.label or variants[at].label)
    _check_expectations(spec, variants)
    return variants


def inputs_of(spec: Spec) -> list[Path]:
    """Every file that running a spec reads."""
    files = [path for run in expand(spec) for path in run.spec.data.paths(spec.folder)]
    return list(dict.fromkeys([spec.path, *files] if spec.path else files))


def short_names(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings as a legend has them: `learning_rate`, or the plugin's name if that says more."""

    def short(setting: str) -> str:
        owner, _, option = setting.rpartition(".")
        return owner if option in ("strength", "n") else option

    names = [short(setting) for setting in settings]
    return {
        name if names.count(name) == 1 else setting: value
        for name, (setting, value) in zip(names, settings.items(), strict=True)
    }


def _variant(spec: Spec, positions: dict[str, int]) -> Variant:
    settings = {setting: spec.sweep[setting][at] for setting, at in positions.items()}
    varied = spec
    # An added plugin or kind of error goes first, so that other settings can name its options.
    for setting in sorted(settings, key=lambda setting: setting not in (ADDED_PLUGIN, "errors")):
        try:
            varied = _vary(varied, setting, settings[setting])
        except InputError as error:
            raise Fault(("sweep", setting, positions[setting]), str(error)) from None
    parts = [
        _one_line(value) if name == ADDED_PLUGIN else f"{name} {_one_line(value)}"
        for name, value in short_names(settings).items()
    ]
    return Variant(varied, settings, ", ".join(parts), [spec.expect] if spec.expect else [])


def _one_line(value: Any) -> str:
    from gradfit.specs.document import to_yaml

    if isinstance(value, dict):
        return " ".join(f"{key} {_one_line(part)}" for key, part in value.items())
    return to_yaml([value]).strip("[]- \n") if not isinstance(value, list) else str(value)


def _vary(spec: Spec, setting: str, value: Any) -> Spec:
    head, _, option = setting.partition(".")
    if setting == ADDED_PLUGIN:
        return attrs.evolve(spec, plugins=[*spec.plugins, PluginEntry.from_plain(value)])
    if head in _SPEC_KEYS:
        return _with(spec, setting.split("."), value)  # type: ignore[no-any-return]
    names = [entry.name for entry in spec.plugins]
    if names.count(head) != 1 or not option:
        options = [f"{e.name}.{name}" for e in spec.plugins for name in e.parameters]
        hint = suggest(setting, [ADDED_PLUGIN, *_SPEC_KEYS, *options])
        if names.count(head) > 1:
            hint = f" The spec has more than one {head}."
        raise InputError(f"{setting!r} is not a setting that this spec can sweep.{hint}")
    plugins = list(spec.plugins)
    at = names.index(head)
    plugins[at] = PluginEntry(head, {**plugins[at].options, option: value})
    return attrs.evolve(spec, plugins=plugins)


def _with(whole: Any, path: list[str], value: Any, kind: Any = Any) -> Any:
    """A copy of `whole`, whose annotated type is `kind`, with the part at `path` replaced."""
    key, *rest = path
    if isinstance(whole, dict):
        kinds = dict.fromkeys(whole, kind.__args__[1])
    elif attrs.has(type(whole)):
        kinds = {name: field.type for name, field in keys_of(type(whole)).items()}
    else:
        raise InputError(f"The spec has no part with the key {key!r} to sweep.")
    if key not in kinds:
        raise InputError(f"There is no key {key!r} to sweep.{suggest(key, kinds)}")
    old = whole[key] if isinstance(whole, dict) else getattr(whole, key)
    new = _with(old, rest, value, kinds[key]) if rest else structure(value, kinds[key], (key,))
    return {**whole, key: new} if isinstance(whole, dict) else attrs.evolve(whole, **{key: new})


def _picked(entry: RunEntry, variants: list[Variant], place: Place) -> list[int]:
    """The runs that an entry selects. None is an error, as its checks could never fail."""
    picked = list(range(len(variants)))
    for setting, wanted in entry.when.items():
        if setting not in variants[0].settings:
            hint = suggest(setting, variants[0].settings)
            raise Fault((*place, "when", setting), f"{setting!r} is not swept.{hint}")
        picked = [at for at in picked if _matches(variants[at].settings[setting], wanted)]
        if not picked:
            raise Fault((*place, "when", setting), f"No run has {setting} {_one_line(wanted)}.")
    if entry.label and len(picked) > 1:
        raise Fault((*place, "label"), f"A label names one run, but 'when' picks {len(picked)}.")
    return picked


def _matches(value: Any, wanted: Any) -> bool:
    return bool(value == wanted or (isinstance(value, dict) and list(value) == [wanted]))


def _check_expectations(spec: Spec, variants: list[Variant]) -> None:
    labels = [variant.label for variant in variants]
    for label in labels:
        if labels.count(label) > 1:
            raise Fault(("sweep",), f"Two runs of the sweep are both {label!r}.")
    validates = any(variant.spec.validates for variant in variants)
    places: dict[Place, Expect | None] = {("expect",): spec.expect}
    places |= {("runs", at, "expect"): entry.expect for at, entry in enumerate(spec.runs)}
    for outer, expect in places.items():
        for inner, wanted in expect.ranges() if expect else ():
            if inner[0] == "held_out" and not validates:
                raise Fault((*outer, "held_out"), "'held_out' needs 'holdout' or 'cv' in the spec.")
            for _, label in wanted.comparison.rivals if wanted.comparison else ():
                if label not in labels or not spec.sweep:
                    hint = suggest(label, labels) if spec.sweep else " The spec has no sweep."
                    raise Fault((*outer, *inner), f"No run is labelled {label!r}.{hint}")
