"""Tile streaming: from feedback to requests, residency and eviction."""
