"""Recover 50 nonzeros among 20,000 unknowns from 2,000 noisy, nonlinear measurements."""

import time

import numpy as np

import fastiht
from fastiht import datasets, reference

n, d, k, link = 2000, 20_000, 50, "linear_cosine"
print(f"y = 2u + cos(u) + noise, with u = X @ coef; X is {n} x {d}, and coef has {k} nonzeros.")
print("The first run also compiles the kernels, which takes a few seconds.\n")
X, y, coef = datasets.make_sparse(n, d, k, link=link, seed=1)

print(f"{'solver':<22}{'time':>9}{'sweeps':>8}{'error':>8}{'true columns':>14}")
for name, solver in [
    ("fastiht.solve_sparse", fastiht.solve_sparse),
    ("fastiht.iht", fastiht.iht),
    ("reference.iht", reference.iht),
]:
    solver(X, y, k, link=link)  # a warm-up, so that compiling is not timed
    start = time.perf_counter()
    result = solver(X, y, k, link=link)
    milliseconds = 1000 * (time.perf_counter() - start)
    error = np.linalg.norm(result.coef - coef) / np.linalg.norm(coef)
    found = f"{np.count_nonzero(coef[result.support])} of {k}"
    print(f"{name:<22}{milliseconds:>6.0f} ms{result.n_sweeps:>8}{error:>8.4f}{found:>14}")
