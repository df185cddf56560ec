"""Stopping criteria, and the checks on how a fit ended."""
