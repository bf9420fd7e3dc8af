"""Judging the uses of aliased memory by Direct3D's rules."""
