"""Analyses of a Capture."""
