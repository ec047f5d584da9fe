"""Gather the evidence that users' own score files can give."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from cxrgate.config.policy import Policy
from cxrgate.errors import InputError
from cxrgate.evaluation import inputs
from cxrgate.evaluation.cut_points import as_thresholds, freeze_thresholds
from cxrgate.evaluation.submission import InputTables, join_inputs
from cxrgate.findings import can_supply
from cxrgate.gates.evidence import CANDIDATE, Baseline, CohortEvidence, ModelEvidence
from cxrgate.io.files import hash_file

CHAMPION = "champion"


@dataclass(frozen=True)
class ScoreFiles:
    cohort: str
    external: InputTables
    internal: InputTables | None
    validation: InputTables | None
    words: inputs.Words

    def evidence(self, policy: Policy) -> ModelEvidence:
        external = self._exam(self.external, policy.findings)
        self._refuse_reuse()
        baselines = []
        if CHAMPION in self.external.scores:
            scores = {finding: cases.scores[CHAMPION] for finding, cases in external.cases.items()}
            baselines.append(Baseline("the champion", reigns=True, scores={self.cohort: scores}))
        thresholds = {}
        if self.validation:
            validation = self._exam(self.validation, policy.findings)
            cut_points = freeze_thresholds(list(validation.cases.values()))
            thresholds = dict(as_thresholds(cut_points).get(CANDIDATE, {}))
        internal = self._exam(self.internal, policy.findings) if self.internal else None
        return ModelEvidence({self.cohort: external}, internal, thresholds, baselines=baselines)

    def hashes(self) -> dict[str, str]:
        parts = {
            "external": self.external,
            "internal": self.internal,
            "validation": self.validation,
        }
        return {
            f"{part}.{name}": hash_file(path)
            for part, files in parts.items()
            for name, path in (files.paths() if files else {}).items()
        }

    def _refuse_reuse(self) -> None:
        tested = hash_file(self.external.scores[CANDIDATE])
        for files in filter(None, (self.internal, self.validation)):
            if hash_file(path := files.scores[CANDIDATE]) == tested:
                raise InputError(
                    f"{path} holds the external cohort's own scores.\n"
                    "Internal and validation scores must be of other films."
                )

    def _exam(self, files: InputTables, required: Sequence[str]) -> CohortEvidence:
        """Leave out what the truth doesn't label: that is thin evidence, not a faulty file."""
        if files.images:
            # Films that passed for patients would make every bound too narrow.
            inputs.open_sheet(files.images, "patient_id")
        offered = inputs.offered_findings(inputs.open_sheet(files.truth))
        labelled = [finding for finding in required if can_supply(finding, offered)]
        if not labelled:
            note = f"{files.truth.name} labels none of the policy's findings: {', '.join(offered)}."
            return CohortEvidence(pd.DataFrame(), {}, notes=[note])
        lined_up = join_inputs(files, labelled, self.words)
        known = [cases for cases in lined_up.findings if len(cases.labelled.rows)]
        by_finding = {cases.finding: cases for cases in known}
        return CohortEvidence(lined_up.images, by_finding, lined_up.model_labelled, lined_up.notes)
