"""Offsets for byte ranges whose lifetimes are known: the arrays and kernels behind `pack`."""
