"""Widget state and wiring. What a widget shows can be computed without it."""
