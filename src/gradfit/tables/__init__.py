"""Reading the tables people have: one reader for `fit`, `predict` and specs."""
