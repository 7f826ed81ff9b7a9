"""Fast sparse recovery from linear and nonlinear measurements."""

from fastiht import datasets, reference
from fastiht._kernels.pool import threads
from fastiht.designs import Design
from fastiht.links import Link
from fastiht.results import ConvergenceWarning, DivergenceError, Result, Status
from fastiht.sparse import solve_sparse
from fastiht.thresholding import iht

__all__ = [
    "ConvergenceWarning",
    "Design",
    "DivergenceError",
    "Link",
    "Result",
    "Status",
    "datasets",
    "iht",
    "reference",
    "solve_sparse",
    "threads",
]
