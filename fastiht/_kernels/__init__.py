"""All Numba code, and the threads that run it.

Numba's cache misses an edit to a callee in another file, so a kernel calls only kernels
of its own file.
"""
