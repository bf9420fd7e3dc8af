"""The compiled part of `stream`. `frames.play` is the way in."""

from dx12lab._kernels import kernel

# For functions that allocate nothing. Counting references to every array of the state, at every
# call, would cost more than the work itself.
step = kernel(_nrt=False, error_model="numpy")
