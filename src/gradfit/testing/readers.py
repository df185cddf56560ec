"""The check of a file reader."""

import io

from gradfit.testing import harness
from gradfit.testing.harness import require


def check_reader(plugin: object) -> None:
    """It must pass over a file that is not in its format, so that another reader can take it."""
    from gradfit.tables import ReadOptions

    with harness.checking(plugin, "reader") as hooks:
        for content in (b"", b"x,y\n1,2\n3,5\n"):
            offered = {"start": content, "name": "table.csv", "options": ReadOptions()}
            source = hooks.call("read_file", file=io.BytesIO(content), **offered)
            require(source is None, "read_file must return None for plain CSV or an empty file")
