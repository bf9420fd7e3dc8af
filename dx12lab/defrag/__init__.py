"""Defragmentation: plans that a GPU could carry out, pass by pass."""
