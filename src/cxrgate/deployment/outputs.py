"""Score films into a folder as they come: its record, its tables, and any pictures and objects."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import pandas as pd

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_file, replacing
from cxrgate.data.predictions import Predictions
from cxrgate.data.receipts import writing_outputs
from cxrgate.data.sheets import list_values, write_sheet
from cxrgate.data.tables import BOXES, TRUTH, conform
from cxrgate.deployment.calls import (
    NOT_ASSESSED,
    ModelSource,
    approval_of,
    source_of,
    thresholds_of,
)
from cxrgate.deployment.predict import ScoredFilms, predict_in_parts
from cxrgate.deployment.record import ResultRecord
from cxrgate.errors import InputError
from cxrgate.imaging.triage import OUR_NAME
from cxrgate.models.model import Model

OVERLAYS = "overlays"
PICTURES = f"{OVERLAYS}/{'[0-9]' * 6}*_*.png"
LONGEST_STEM = 60
CALLS_IN_WORDS = {"1": "positive", "0": "negative"}


def require_standing(model: Model) -> None:
    """Raise InputError unless the model may make some call, as results for a PACS need."""
    approval = approval_of(model)
    if approval.refusal or not thresholds_of(model).keys() & set(approval.findings):
        raise InputError(
            "DICOM results hold only a standing champion's calls, and "
            f"{approval.refusal or 'this one has no threshold for a finding that it passed for'}.\n"
            "Give models:/NAME@champion as the model."
        )


def save_results(
    scored: ScoredFilms, model: Model, record: ResultRecord, *, dicom: bool
) -> pd.DataFrame | None:
    """Add a batch to the record, after any DICOM objects are on disk. Give the list of those."""
    listing = None
    if dicom:
        # Here, since highdicom takes a second to load.
        from cxrgate.deployment.dicom import write_results

        clashing = record.clashing(scored.images)
        listing = write_results(scored, model, record.outbox, clashing=clashing)
    record.add(scored, source_of(model), listing)
    return listing


@dataclass
class Tally:
    """What a run has done so far."""

    scored: int = 0
    passed_over: int = 0
    with_objects: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    unfiled: dict[str, list[str]] = field(default_factory=dict)

    def count(self, scored: ScoredFilms, listing: pd.DataFrame | None) -> None:
        films, approval, scores = scored.images, scored.approval, scored.scores
        self.scored += len(films)
        self.rejected.update(scored.rejected["reason"])
        asked = scores[scores["finding"].isin(approval.findings) & (scores["note"] != "")]
        self.notes.update(asked.drop_duplicates(["image_id", "note"])["note"])
        called = films[films["image_id"].isin(scores.loc[scores["decision"].notna(), "image_id"])]
        self.unchecked += Counter(
            age=int(called["age"].isna().sum()), view=int((called["view"] == "").sum())
        )
        if listing is not None:
            self.with_objects += int((listing["refusal"] == "").sum())
            for why, names in listing[listing["refusal"] != ""].groupby("refusal")["image_id"]:
                self.unfiled.setdefault(str(why), []).extend(names)

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.rejected.items())


def score_into(
    record: ResultRecord, model: Model, files: Mapping[str, Path], *, overlays: bool, dicom: bool
) -> list[str]:
    """Score the films that the record lacks, and give the lines that say what was done."""
    version, has_standing = source_of(model).version, not approval_of(model).refusal

    def is_done(image_id: str, path: Path) -> bool:
        with suppress(OSError):
            if record.knows_the_name(image_id):
                film = image_id, hash_file(path), version
                return (
                    record.has(*film, with_calls=has_standing)
                    and (not dicom or record.has_objects(*film))
                    and (not overlays or _overlay_path(record, *film).exists())
                )
        return False

    new = {image_id: path for image_id, path in files.items() if not is_done(image_id, path)}
    tally = Tally(passed_over=len(files) - len(new))
    for scored in predict_in_parts(model, new, heat_maps=overlays):
        tally.count(scored, save_results(scored, model, record, dicom=dicom))
        if overlays:
            draw_overlays(scored, model, record)
    record.update_tables(parquet=True)
    if not tally.scored + tally.passed_over:
        raise InputError(
            f"No film could be scored ({tally.reasons}; see {record.folder / 'rejected.csv'}).\n"
            "Give frontal chest films."
        )
    return list(_summary(tally, model, record.folder, dicom=dicom))


def _summary(tally: Tally, model: Model, folder: Path, *, dicom: bool) -> Iterator[str]:
    yield f"{tally.scored:,} films scored by {source_of(model).version}, in {folder}."
    if tally.passed_over:
        yield f"{tally.passed_over:,} more were in its record already."
    if tally.rejected:
        yield f"No score for {tally.reasons}: see {folder / 'rejected.csv'}."
    if (approval := approval_of(model)).refusal:
        yield f"It makes no calls, since {approval.refusal}."
    else:
        yield f"It calls only what it passed the gates for: {', '.join(approval.findings)}."
    for note, films in tally.notes.items():
        yield f"{films:,} films were not assessed: {note.removeprefix(NOT_ASSESSED)}."
    for detail, films in tally.unchecked.items():
        yield f"{films:,} films state no {detail}, and were called without a check of it."
    if getattr(model, "guard", None) is None:
        yield "The model has no guard, so no film was checked for being unfamiliar."
    if notice := getattr(model, "notice", None):
        yield f"The model's training: {notice}"
    if dicom:
        yield f"{tally.with_objects:,} films have new DICOM results: see {folder / 'dicom.csv'}."
    for why, names in tally.unfiled.items():
        yield f"No DICOM results for {list_values(names)}: {why}."


def write_recall(record: ResultRecord, is_recalled: Callable[[ModelSource], bool]) -> str:
    """List what some versions have sent to any PACS, and say how much that is."""
    versions = [name for name in record.versions_sent() if is_recalled(record.source_of(name))]
    sent, path = record.sent_by(versions), record.folder / "recall.csv"
    with writing_outputs("recall", [path]):
        write_sheet(sent, path)
    if not versions:
        return f"No such version has sent anything from {record.folder}."
    studies = sent["study_instance_uid"].nunique()
    return (
        f"{', '.join(versions)} sent {len(sent):,} objects, into {studies:,} studies: see {path}."
    )


def _overlay_path(record: ResultRecord, image_id: str, sha256: str, version: str) -> Path:
    """Number the pictures, since films in different folders may share a name."""
    stem = PurePosixPath(image_id).stem[:LONGEST_STEM]
    return record.folder / OVERLAYS / f"{record.number_of(image_id, sha256, version):06}_{stem}.png"


def draw_overlays(scored: ScoredFilms, model: Model, record: ResultRecord) -> None:
    """Draw each film once for each finding. Only a call whose boxes were gated gets any marks."""
    from matplotlib.figure import Figure

    from cxrgate.report.gallery import PANEL_INCHES, FilmViewer, Overlay
    from cxrgate.report.plots import grid_for

    findings, thresholds = model.findings, thresholds_of(model)
    files = dict(zip(scored.images["sha256"], map(Path, scored.images["path"]), strict=True))
    viewer = FilmViewer(
        Cohort(scored.images, conform([], TRUTH), conform([], BOXES)), findings, files
    )
    calls = scored.scores.set_index(["image_id", "finding"])
    overlay = Overlay(Predictions(scored.scores, scored.boxes), scored.heat_maps, thresholds)
    shown = [finding for finding in findings if finding in thresholds or not thresholds]
    rows, columns = grid_for(len(shown))
    size = max(columns, 2) * PANEL_INCHES, rows * PANEL_INCHES + 0.6

    for row, (image_id, sha256) in enumerate(scored.images[["image_id", "sha256"]].to_numpy()):
        figure = Figure(figsize=size, layout="constrained")
        figure.suptitle(
            getattr(model, "notice", None) or "Research software: no diagnosis.", size=9
        )
        for number, finding in enumerate(shown, start=1):
            panel = figure.add_subplot(rows, columns, number)
            call = CALLS_IN_WORDS.get(str(calls["decision"][image_id, finding]))
            panel.set_title(f"{finding}: {call or 'not assessed'}", fontsize=10)
            viewer.show(panel, row)
            if call and finding in scored.approval.localised:
                viewer.draw_overlay(panel, row, finding, overlay)
            else:
                viewer.draw_score(panel, calls["score"][image_id, finding])
        path = _overlay_path(record, image_id, sha256, source_of(model).version)
        with replacing(path) as partial:
            figure.savefig(partial, format="png", dpi=130, metadata={"Software": OUR_NAME})
