"""What a lexicon's mention adds to a label's logit. One head weighs every finding's mentions."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cxrgate.labeller.rules.lexicon import ASSERTIONS, Assertion

# Added to a label's first logit of -4, these make an untrained network agree with the rules.
FIRST_TRUST: dict[Assertion, float] = {"present": 7, "absent": 0, "uncertain": 4, "resolved": 0}
HIDDEN, HIDDEN_TRUST, HIDDEN_SHARE = len(ASSERTIONS), 2.0, 0.25
# Adam moves a weight by about its learning rate a step, and a logit has several units to go.
TRUST_SCALE = 10


class PlacedClaim(NamedTuple):
    segment: int
    label: int
    words: range
    assertion: Assertion


class SharedAssertion(nn.Module):
    """Add a label's trust in the rules' assertion to a reading of the mention in its context.

    That reading is the same for all findings, so a rare one gains from the denials of the common
    ones. Training hides some of the rules' assertions, or there would be nothing to learn.
    """

    def __init__(self, width: int, hidden: int, labels: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, 1))
        first = torch.tensor([*(FIRST_TRUST[one] for one in ASSERTIONS), HIDDEN_TRUST])
        self.trust = nn.Parameter(first.repeat(labels, 1) / TRUST_SCALE)

    def forward(self, vectors: Tensor, claims: Sequence[PlacedClaim], segments: int) -> Tensor:
        """Give (segments, labels): the strongest mention's weight, or 0 where there is none."""
        count = len(self.trust)
        added = vectors.new_zeros(segments * count)
        if claims:
            rows = [(one.segment, one.label, ASSERTIONS.index(one.assertion)) for one in claims]
            segment, label, assertion = torch.tensor(rows, device=vectors.device).T
            if self.training:
                is_hidden = torch.rand(len(claims), device=vectors.device) < HIDDEN_SHARE
                assertion = assertion.masked_fill(is_hidden, HIDDEN)
            mentions = [vectors[one.words.start : one.words.stop].mean(dim=0) for one in claims]
            weights = self.weigh(torch.stack(mentions))[:, 0]
            weights = weights + TRUST_SCALE * self.trust[label, assertion]
            places = segment * count + label
            added = added.scatter_reduce(0, places, weights, "amax", include_self=False)
        return added.view(segments, count)
