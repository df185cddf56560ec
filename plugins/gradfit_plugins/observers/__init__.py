"""Observers for long runs. Those that draw are in `pictures`."""
