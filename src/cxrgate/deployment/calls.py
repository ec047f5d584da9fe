"""Decide what a model may say about a film now. The tables, the server and the PACS all ask here.

Any model may give scores. Only a standing champion makes calls, and only of the kind that it passed
for. Without a call the score stands, with a note that gives the reason.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cxrgate.data.findings import canonical_name, parts_of
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import DETECTIONS, conform
from cxrgate.imaging.guard import FilmGuard
from cxrgate.imaging.tags import words_of
from cxrgate.models.model import Images, Model, ModelOutput
from cxrgate.models.predict import marks_to_show

NOT_ASSESSED = "not assessed: "
UNFAMILIAR = "the film is unlike those that the model knows"
ADULT = 18
PROJECTIONS = {"PA", "AP"}


@dataclass(frozen=True)
class Permission:
    """What a model stands approved for at one moment.

    Attributes:
        refusal: Why it may make no call at all. It is empty for a standing champion.
        findings: Those that it passed the gates for.
        localised: Those of them whose boxes passed the localisation gate.
        ages: The youngest and the oldest that it passed on, in years, if they were recorded.
        views: The views that it passed on, if they were recorded.
    """

    refusal: str = ""
    findings: Sequence[str] = ()
    localised: Collection[str] = ()
    ages: tuple[float, float] | None = None
    views: Collection[str] = ()


UNREGISTERED = Permission("the model did not come from the registry")


@dataclass(frozen=True)
class ModelSource:
    """Which model gave some results, and where to ask after it later.

    Attributes:
        version: As the tables give it, such as models:/NAME/3.
        bundle_sha256: Its bundle's hash, by which the ledger knows it.
        study: The folder of the study that it was looked up in.
    """

    version: str
    bundle_sha256: str | None = None
    study: Path | None = None


@dataclass(frozen=True)
class RegisteredModel:
    """A registered version's model, which can ask the registry what it is approved for now."""

    bundled: Model = field(repr=False)
    source: ModelSource
    approval: Callable[[], Permission] = field(repr=False)
    guard: FilmGuard | None = field(default=None, repr=False)

    @property
    def version(self) -> str:
        return self.source.version

    @property
    def findings(self) -> Sequence[str]:
        return self.bundled.findings

    @property
    def size(self) -> int:
        return self.bundled.size

    @property
    def approved_findings(self) -> list[str]:
        return list(self.approval().findings)

    def predict(self, images: Images, /) -> ArrayLike | ModelOutput:
        return self.bundled.predict(images)

    def __getattr__(self, name: str) -> Any:
        """Give the bundle's `thresholds`, `notice` and the rest."""
        if name == "bundled":
            raise AttributeError(name)
        return getattr(self.bundled, name)


@dataclass(frozen=True)
class Calls:
    """What a model may say about some films.

    Attributes:
        scores: Every score, with its threshold, and either a decision or a note on why it has none.
        boxes: The detections that may be shown, under their own index and the called finding.
        approval: What the model stood approved for when it was asked.
    """

    scores: pd.DataFrame
    boxes: pd.DataFrame
    approval: Permission


def approval_of(model: Model) -> Permission:
    return model.approval() if isinstance(model, RegisteredModel) else UNREGISTERED


def source_of(model: Model) -> ModelSource:
    if isinstance(model, RegisteredModel):
        return model.source
    return ModelSource(str(getattr(model, "version", None)))


def thresholds_of(model: Model) -> dict[str, float]:
    given = getattr(model, "thresholds", None) or {}
    return {canonical_name(finding): threshold for finding, threshold in given.items()}


def make_calls(model: Model, predictions: Predictions, films: pd.DataFrame) -> Calls:
    """Call each score at its frozen threshold, where the model may make that call now.

    Args:
        model: Whatever gave the predictions.
        predictions: Its scores and detections.
        films: Each film's `image_id`, `unfamiliar`, `age` and `view`. The last three may be empty.
    """
    approval, thresholds = approval_of(model), thresholds_of(model)
    scores = _with_merged_findings(predictions.scores, thresholds)
    details = films[["image_id", "unfamiliar", "age", "view"]].itertuples(index=False)
    of_film = {image_id: _why_not_this_film(approval, *rest) for image_id, *rest in details}
    reasons = pd.Series(
        [
            approval.refusal
            or _why_not_this_finding(approval, thresholds, finding)
            or of_film[film]
            for film, finding in zip(scores["image_id"], scores["finding"], strict=True)
        ],
        dtype="str",
    )
    scores["threshold"] = scores["finding"].map(thresholds).astype("float64")
    scores["decision"] = (scores["score"] >= scores["threshold"]).astype("Int8").mask(reasons != "")
    scores["note"] = (NOT_ASSESSED + reasons).mask(reasons == "", "")
    return Calls(scores, _boxes(scores, predictions.detections, approval), approval)


def _why_not_this_finding(approval: Permission, thresholds: Collection[str], finding: str) -> str:
    if finding not in approval.findings:
        return "the model did not pass the gates for this finding"
    return "" if finding in thresholds else "the model has no threshold for this finding"


def _why_not_this_film(approval: Permission, unfamiliar: Any, age: float, view: str) -> str:
    """A film is not held to an age or a view that it does not state: no picture states either."""
    if pd.notna(unfamiliar) and unfamiliar:
        return UNFAMILIAR
    if approval.ages is None:
        if age < ADULT:
            return "the patient is a child, and the films that the model passed on record no ages"
    elif age < approval.ages[0] or np.floor(age) > approval.ages[1]:
        return "the model passed only on ages {:.3g} to {:.3g}".format(*approval.ages)
    passed_on, stated = words_of(" ".join(approval.views)), words_of(view)
    if passed_on & PROJECTIONS and (untested := stated & PROJECTIONS - passed_on):
        return f"the model passed on no {min(untested)} films"
    return ""


def _with_merged_findings(scores: pd.DataFrame, thresholds: Mapping[str, float]) -> pd.DataFrame:
    merged = [
        scores[scores["finding"].isin(parts_of(finding))]
        .groupby("image_id", as_index=False)[["score"]]
        .max()
        .assign(finding=finding)
        for finding in sorted(thresholds.keys() - set(scores["finding"]))
    ]
    return pd.concat([scores, *merged]).sort_values("image_id", kind="stable", ignore_index=True)


def _boxes(scores: pd.DataFrame, marks: pd.DataFrame | None, approval: Permission) -> pd.DataFrame:
    """Choose the best few marks of each positive call whose boxes were gated."""
    chosen = []
    if marks is not None:
        marks_of = marks.groupby("image_id").indices
        called = scores[scores["finding"].isin(approval.localised) & (scores["decision"] == 1)]
        for film, finding, threshold in called[["image_id", "finding", "threshold"]].to_numpy():
            own = marks.iloc[marks_of.get(film, [])]
            own = own[own["finding"].isin([finding, *parts_of(finding)])]
            chosen.append(marks_to_show(own, threshold).assign(finding=finding))
    return pd.concat(chosen) if chosen else conform([], DETECTIONS)
