"""Fast sparse and low-rank recovery from linear, nonlinear and one-bit measurements."""

import importlib
from typing import TYPE_CHECKING, Any

from fastiht._inputs.extras import import_extra
from fastiht._kernels.pool import threads
from fastiht.designs import Design
from fastiht.designs.gaussian import GaussianDesign
from fastiht.exceptions import ConvergenceWarning, DivergenceError
from fastiht.links import Link
from fastiht.low_rank import complete_matrix, solve_low_rank
from fastiht.paths import Path, sparse_path
from fastiht.plink import read_plink
from fastiht.results import CompletionResult, LowRankResult, Result, SparseResult, Status
from fastiht.sparse import solve_sparse
from fastiht.svd import randomized_svd
from fastiht.thresholding import iht

if TYPE_CHECKING:
    from fastiht import datasets, onebit, plotting, reference
    from fastiht.estimators import IHTClassifier as IHTClassifier
    from fastiht.estimators import IHTRegressor as IHTRegressor
    from fastiht.estimators import LowRankImputer as LowRankImputer

__all__ = [
    "CompletionResult",
    "ConvergenceWarning",
    "Design",
    "DivergenceError",
    "GaussianDesign",
    "Link",
    "LowRankResult",
    "Path",
    "Result",
    "SparseResult",
    "Status",
    "complete_matrix",
    "datasets",
    "iht",
    "onebit",
    "plotting",
    "randomized_svd",
    "read_plink",
    "reference",
    "solve_low_rank",
    "solve_sparse",
    "sparse_path",
    "threads",
]
_ESTIMATORS = ("IHTClassifier", "IHTRegressor", "LowRankImputer")


def __getattr__(name: str) -> Any:
    """Import the submodules, and the estimators with scikit-learn, when first used."""
    if name in ("datasets", "onebit", "plotting", "reference"):
        return importlib.import_module(f"fastiht.{name}")
    if name in _ESTIMATORS:
        return getattr(import_extra("fastiht.estimators", "sklearn"), name)
    raise AttributeError(f"module 'fastiht' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list({*globals(), *__all__, *_ESTIMATORS})
