"""The losses that both networks share."""

from torch import Tensor
from torch.nn import functional

from cxrgate.runtime import ranks


def masked_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Sum binary cross-entropy over the known labels. A NaN label is unknown, and costs nothing."""
    known = ~labels.isnan()
    return functional.binary_cross_entropy_with_logits(
        logits[known].float(), labels[known], reduction="sum"
    )


def mean_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return masked_cross_entropy(logits, labels) / ranks.share_of_total((~labels.isnan()).sum())
