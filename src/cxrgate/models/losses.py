"""The losses that both networks share."""

from torch import Tensor
from torch.nn import functional

from cxrgate.runtime import ranks


def masked_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Sum binary cross-entropy over the known labels. A NaN label is unknown, and costs nothing."""
    # Masked and not indexed: the host would wait for a GPU to say how many labels are known.
    costs = functional.binary_cross_entropy_with_logits(
        logits.float(), labels.nan_to_num(), reduction="none"
    )
    return costs.masked_fill(labels.isnan(), 0).sum()


def mean_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return masked_cross_entropy(logits, labels) / ranks.share_of_total((~labels.isnan()).sum())
