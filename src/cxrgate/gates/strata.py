"""The gate on whether the AUC holds among films of one site, one view and one make of scanner."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cxrgate.data.settings import Share
from cxrgate.gates.gate import CohortGate, Evidence, Question
from cxrgate.gates.pooling import LEAST_A_SIDE
from cxrgate.gates.skill import CHANCE
from cxrgate.gates.variants import has_enough_patients
from cxrgate.gates.verdict import Check, Outcome
from cxrgate.gates.wording import Say
from cxrgate.metrics.subgroups import SITE_COLUMNS, sites_of, strata_of
from cxrgate.stats.estimates import IntArray

COLUMNS = (*SITE_COLUMNS, "view", "manufacturer")


class Strata(CohortGate):
    """Sicker patients are filmed in other places and ways, so such a column alone has an AUC."""

    name = "strata"
    question = "Does it hold among films of one site, view and make of scanner?"
    remedy = "A model that reads the disease, and not where or how a film was taken."
    caps_films_per_patient = False
    is_expected = False

    auc_floor: Share | None = None

    def checks_on(self, question: Question) -> Iterator[Check]:
        for column in COLUMNS:
            strata = strata_of(question.test_set.images, column)[question.sample.rows]
            if len(np.unique(strata)) > 1:
                yield self._within(question, column, strata)
        yield from self._at_small_sites(question)

    def checks_for(self, finding: str, evidence: Evidence) -> list[Check]:
        return self.on_each_cohort(finding, evidence)

    def _within(self, question: Question, column: str, strata: IntArray) -> Check:
        """Hold the bound to chance, and the estimate to the floor."""
        auc = partial(question.figures.auc_within, strata)
        check = question.above(CHANCE, Say.AUC_WITHIN(column=column), auc)
        if check.estimate is None:
            return check.but(why=Say.NO_STRATUM_HAS_BOTH(column=column))
        whole = question.figures.estimate("auc").value
        floor = max(self.auc_floor or 0, CHANCE)
        if question.counted().passed and check.estimate <= floor < whole:
            why = Say.OWED_TO_COLUMN(column=column, whole=whole, within=check.estimate, limit=floor)
            outcome = Outcome.FAIL if auc().high < floor else Outcome.INSUFFICIENT
            return check.but(outcome=outcome, why=why, limit=floor).without_advice()
        return check

    def _at_small_sites(self, question: Question) -> Iterator[Check]:
        """A site that is too small to pass alone may still be shown to fail."""
        floor = max(self.auc_floor or 0, CHANCE)
        for site in sites_of(question.test_set.images):
            there = question.within(question.cases.filter(site.films)).needing(LEAST_A_SIDE)
            if not (check := there.counted()).passed or has_enough_patients(there.sample, self):
                continue
            if (auc := there.figures.estimate("auc")).high < floor:
                figure = {"estimate": auc.value, "limit": floor}
                yield check.but(
                    outcome=Outcome.FAIL,
                    why=Say.ALONE_BELOW(**figure),
                    quantity=Say.AUC_ALONE(),
                    site=site.group,
                    side="floor",
                    **figure,
                )
