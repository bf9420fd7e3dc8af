"""One window for any file."""
