"""Losses: how well a linear predictor explains y. They never see X."""

from fastiht._inputs.complex_values import interleaved
from fastiht._inputs.options import as_choice
from fastiht._types import Floats
from fastiht.links import IDENTITY, Link, as_link
from fastiht.losses.base import Evaluation, Loss
from fastiht.losses.likelihoods import LogisticLoss, PoissonLoss
from fastiht.losses.squared import SquaredLoss

__all__ = ["LOSSES", "Evaluation", "Loss", "SquaredLoss", "as_loss"]

LOSSES: dict[str, type[Loss]] = {
    "squared": SquaredLoss,
    "logistic": LogisticLoss,
    "poisson": PoissonLoss,
}


def as_loss(
    loss: object,
    link: str | Link | None,
    y: Floats,
    offset: Floats | None = None,
    name: str = "y",
    real_form: bool = False,
) -> Loss:
    """Return the loss that these arguments stand for. Errors call y by this name.

    In the ``real_form`` of a complex problem, y has both its parts and the offset is real.
    """
    if real_form:
        if loss != "squared" or as_link(link) is not IDENTITY:
            raise ValueError("complex X or y need the linear model: loss='squared' and no link")
        return SquaredLoss(y, IDENTITY, None if offset is None else interleaved(offset), parts=2)
    kind = LOSSES[as_choice(loss, "loss", LOSSES)]
    function = as_link(kind.only_link if link is None else link)
    if kind.only_link is not None and function is not as_link(kind.only_link):
        raise ValueError(
            f"loss={loss!r} works only with link={kind.only_link!r}, got link={link!r}; "
            "loss='squared' takes any link"
        )
    return kind(kind.checked_response(y, name), function, offset)
