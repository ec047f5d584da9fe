"""How much of the allowance for a false pass one judgement may spend.

Each try at a gate is another chance for a model that is exactly at the limit to pass by luck.
"""

from pydantic import BaseModel, ConfigDict, PositiveInt

from cxrgate.stats.estimates import TAIL

# All later looks share this, so that no number of them takes a false pass above 3.5%.
LATER_LOOKS = 0.01


class Look(BaseModel):
    """Which time it is that a cohort is judged on, and for how many models at once."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    number: PositiveInt = 1
    candidates: PositiveInt = 1

    @property
    def next(self) -> "Look":
        return Look(number=self.number + 1, candidates=self.candidates)

    @property
    def tail(self) -> float:
        """The one-sided error of each bound: Bonferroni's, of a share that falls with each look."""
        # The sum of 1 / ((j - 1) j) over j = 2, 3, ... is 1.
        share = TAIL if self.number == 1 else LATER_LOOKS / ((self.number - 1) * self.number)
        return share / self.candidates
