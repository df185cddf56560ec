"""The one module here that loads matplotlib on import, so others import it when first needed."""

import io
from typing import Any

from matplotlib.figure import Figure

from gradfit.drawing.style import styled


class StyledFigure(Figure):
    """A figure that applies the style on every draw, since ticks are only created then."""

    def draw(self, renderer: Any) -> None:
        with styled():
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """Notebooks show it even if pyplot was never imported."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=90)
        return buffer.getvalue()
