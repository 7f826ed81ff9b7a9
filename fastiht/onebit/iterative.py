"""The estimators that iterate on a given set of signs."""

from collections.abc import Callable
from typing import Any

from fastiht._inputs.arguments import Controls, check_signs
from fastiht._inputs.options import as_choice, as_sparsity
from fastiht._solvers.driver import drive
from fastiht._solvers.posterior.sign_recovery import SignRecovery
from fastiht._solvers.thresholding.binary import BinaryThresholding
from fastiht._views.signed import evened_rows
from fastiht.constraints import Sparsity
from fastiht.designs import as_design
from fastiht.exceptions import UNMATCHED_SIGNS, UNSETTLED_SUPPORT, warn_if_unconverged
from fastiht.losses.signs import SignLoss, SignNoise
from fastiht.results import OneBitResult


def recover(
    X: Any,
    y: Any,
    k: int | None = None,
    *,
    max_iter: int = 50,
    callback: Callable[[OneBitResult], object] | None = None,
    progress: bool = False,
) -> OneBitResult:
    """Estimate a sparse direction from signs. This is the recommended estimator.

    The model is ``y = sign(X @ coef + noise)``, with some signs then flipped. The estimate is the
    posterior mean under a spike-and-slab prior, on the columns that are likely to be
    nonzero. The noise, the flip rate and the number of nonzeros are learned. Columns may be
    scaled, shifted and correlated. It usually makes three to five passes over X.

    Parameters
    ----------
    X : array, data frame or Design of shape (n, d)
        The measuring vectors, as rows.
    y : array of shape (n,)
        The signs, as −1 and +1, as 0 and 1, or as booleans.
    k : int, optional
        The most nonzeros allowed. With or without it, at most 4,096 columns are fitted at once.
    max_iter : int
        The most iterations, each of which sweeps X once. Stopping there gives a warning.
    callback : callable, optional
        Receives the current result after each iteration, and returns True to stop.
    progress : bool
        Whether to show a progress bar, which needs the ``progress`` extra.

    Returns
    -------
    OneBitResult
        ``coef`` is a unit vector, ``flip`` and ``noise`` are the estimates of those arguments of
        `measure`, and ``loss`` is the share of the signs that ``coef`` misses.

    Examples
    --------
    >>> import fastiht, numpy as np
    >>> from fastiht import onebit
    >>> X, signal = fastiht.GaussianDesign(2000, 5000), np.zeros(5000)
    >>> signal[[4, 90]] = 0.6, -0.8
    >>> result = onebit.recover(X, onebit.measure(X, signal, flip=0.1, seed=0))
    >>> result.support, round(result.flip, 1)
    (array([ 4, 90]), 0.1)
    """
    design = as_design(X)
    loss = SignLoss(check_signs(design.row_labels, design.shape, y))
    size = None if k is None else as_sparsity(k, design.shape[1])
    result = drive(
        lambda: SignRecovery(design, loss, size, SignNoise(), evened_rows(design)),
        SignRecovery.result,
        loss,
        Controls.checked(max_iter, 0, callback, progress),
        design.labels(),
    )
    return warn_if_unconverged(result, UNSETTLED_SUPPORT)


def biht(
    X: Any,
    y: Any,
    k: int,
    *,
    loss: str = "l1",
    max_iter: int = 100,
    callback: Callable[[OneBitResult], object] | None = None,
    progress: bool = False,
) -> OneBitResult:
    """Run binary iterative hard thresholding, the paper's baseline for signs with no noise.

    ``"l1"`` repeats ``coef ← Trunc(coef + X.T @ (y − sign(X @ coef)) / n, k)`` from zero. ``"l2"``
    takes the same first step, then steps by ``2 X.T @ (y · max(−y · X @ coef, 0)) / n`` over the
    mean square of X, and normalises each iterate. Both stop once no sign is wrong.

    Parameters
    ----------
    X, y, callback, progress
        As in `recover`. An array in C order is fastest, since only the wrong rows are then read.
    k : int
        The most nonzeros allowed.
    loss : {"l1", "l2"}
        The penalty on a wrong margin.
    max_iter : int
        The most iterations. Noisy signs always get there, which gives a `ConvergenceWarning`.

    Returns
    -------
    OneBitResult
        ``coef`` is a unit vector, and ``loss`` the share of the signs that it misses.

    Examples
    --------
    >>> from fastiht import onebit
    >>> onebit.biht([[1, 3], [2, -1], [-1, 1]], [1, 1, -1], 1).coef
    array([1., 0.])
    """
    design = as_design(X)
    signs = SignLoss(check_signs(design.row_labels, design.shape, y))
    constraint = Sparsity(as_sparsity(k, design.shape[1]))
    squared = as_choice(loss, "loss", ("l1", "l2")) == "l2"
    result = drive(
        lambda: BinaryThresholding(design, signs, constraint, squared),
        lambda solver, run: OneBitResult(*run, solver.direction()),
        signs,
        Controls.checked(max_iter, 0, callback, progress),
        design.labels(),
    )
    return warn_if_unconverged(result, UNMATCHED_SIGNS)
