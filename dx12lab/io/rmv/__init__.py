"""Radeon Memory Visualizer traces: their containers, their tokens, and the history in them."""
