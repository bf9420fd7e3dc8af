"""Holding a Capture against the rules of a budget."""
