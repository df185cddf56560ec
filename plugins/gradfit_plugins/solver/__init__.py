"""The automatic solver, and the parts of it that other rules and stops share."""
