"""Training loops that Numba compiles: for dense networks, lookup networks and symmetric trees.

The kernels do not check their indices, so the trainers that call them check the shapes. A loop over `np.uintp` lets
Numba drop its test for negative indices, which would keep it from using vector instructions.
"""
