"""The parts of `dx12lab.sweeps.sweep`: its grid, its figures and how to read them."""
