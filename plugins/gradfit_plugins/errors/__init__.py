"""Kinds of standard error."""
