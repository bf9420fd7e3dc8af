"""Bytes as a tree of parts, for an icicle."""
