"""The words on pictures: users' names, a fit's settings, and the units of its coefficients."""

import inspect
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from gradfit import registry
from gradfit.core.hooks import HOOK_GROUPS, hook_names
from gradfit.core.plugin import Plugin
from gradfit.core.problem import Problem
from gradfit.fitting.fit import Fit
from gradfit.fitting.links import link_of, quantile_of


def as_label(name: object, width: int = 48) -> str:
    """A user's text on one line, shortened in the middle if it would crowd out the picture."""
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in str(name))
    if sum(unicodedata.east_asian_width(c) in "WF" for c in text) > len(text) / 2:
        width = width * 3 // 5
    return text if len(text) <= width else f"{text[: width * 2 // 3]}…{text[-(width // 3) :]}"


def as_labels(names: Iterable[object], width: int = 48) -> list[str]:
    """`as_label` of each. Names that it would make alike keep the part in which they differ."""
    texts, alike = list(map(str, names)), defaultdict(set)
    for text in texts:
        alike[as_label(text, width)].add(text)
    labels = {}
    for label, group in alike.items():
        for text in group:
            shared = max((_shared_start(text, other) for other in group - {text}), default=0)
            head, start = text[: width // 3], max(shared - width // 3, width // 3)
            rest = text[start : start + width * 2 // 3]
            own = head + "…" * (start > len(head)) + rest + "…" * (start + len(rest) < len(text))
            labels[text] = as_label(own, 2 * width + 2) if len(group) > 1 else label
    if len(set(labels.values())) < len(labels) and width < max(map(len, texts)):
        return as_labels(texts, width + width // 2 + 1)  # they differ in several places
    return [labels[text] for text in texts]


def _shared_start(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def target_label(problem: Problem) -> str:
    """What the fitted values are: the target, or the probability of its last class."""
    if "trials" in problem.inputs.sample(3).side:
        return f"{as_label(problem.target_name, 24)} per trial"
    if problem.cost.traits.target == "number":
        return as_label(problem.target_name)
    return f"P({as_label(problem.target_name, 24)} = {as_label((problem.classes or [1])[-1], 24)})"


def ending(result: Fit) -> str:
    """How the fit ended, as a remark for `head`."""
    return f"{result.status} after {result.iterations:,} iteration{'s' * (result.iterations != 1)}"


def settings(result: Fit) -> str:
    """The feature maps, penalties and update rule that the fit named, and any quantile."""
    kinds = ("cost", "stop", "observer")
    unsaid = {hook for kind in kinds for hook in hook_names(HOOK_GROUPS[kind])}
    said = [_described(p) for p in result.plugins if Plugin(p).hooks - unsaid]
    if quantile := quantile_of(result.model.cost):
        said.insert(0, f"the {quantile:g} quantile")
    return ", ".join(said)


def _described(plugin: object) -> str:
    """A plugin's name, its first option, and any other number that is not at its default."""
    options = [
        f"{name} {value:g}"
        for place, (name, option) in enumerate(inspect.signature(type(plugin)).parameters.items())
        if isinstance(value := getattr(plugin, name, None), int | float)
        and (place == 0 or value != option.default)
    ]
    return (registry.name_of(plugin) + f" ({', '.join(options)})" * bool(options)).replace("_", " ")


def coefficient_scale(problem: Problem) -> str:
    """What θ is measured in, if not the target's own unit: "log odds", "log ratio" or nothing."""
    link = "logit" if problem.cost.traits.target == "classes" else link_of(problem.cost)
    return {"logit": "log odds", "log": "log ratio"}.get(link or "", "")
