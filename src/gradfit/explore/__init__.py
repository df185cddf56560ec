"""One offline page on which to move the learning rate and the step, and watch the descent."""

from gradfit.explore.page import Explorer, explore

__all__ = ["Explorer", "explore"]
