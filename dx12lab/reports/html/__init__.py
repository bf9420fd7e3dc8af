"""One HTML file that needs no Python, no kernel and no network."""
