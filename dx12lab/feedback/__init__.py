"""Sampler feedback on the CPU: level of detail, footprints, the rasteriser and scenes."""
