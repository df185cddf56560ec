"""From a data set's inputs to the features of a fit: first its formula, then its feature maps."""

from collections.abc import Sequence

import numpy as np

from gradfit.core.design import Design, Stage
from gradfit.core.errors import InputError
from gradfit.core.plugin import Plugin
from gradfit.core.rows import Rows
from gradfit.terms.dataset import Dataset
from gradfit.terms.maps import learn_map


def learn_design(
    rows: Rows, dataset: Dataset, maps: Sequence[Plugin], intercept: bool, notes: list[str]
) -> Design:
    """Whatever the maps assume is added to `notes`."""
    encoding, stages = dataset.encoding, list[Stage]()
    features, intercept = encoding.features, encoding.has_intercept(intercept)

    def add(stage: Stage) -> Rows:
        stages.append(stage)
        with np.errstate(all="ignore"):
            cells = stage(rows.sample(1).matrix).cells
        return rows.mapped(stage, len(features), cells)

    if encoding.formula and not encoding.formula.only_picks_columns:
        from gradfit.terms.products import TermsStage

        terms = TermsStage.learn(encoding, intercept, rows, notes)
        features = terms.features()
        rows = add(terms)
    for plugin in maps:
        stage, features = learn_map(plugin, rows, features, intercept, notes)
        rows = add(stage) if stage else rows
    if not features and not intercept:
        raise InputError("There is nothing to fit: no columns and no intercept.")
    return Design(encoding.features, tuple(stages), features, intercept, rows.cells)
