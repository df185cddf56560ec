"""Runs spec files as tests."""
