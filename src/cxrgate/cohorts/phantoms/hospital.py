"""Write a synthetic hospital's export: DICOM files, a sheet of labels and a sheet of boxes."""

from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from cxrgate.cohorts.phantoms.chest import FINDINGS, draw_chest
from cxrgate.cohorts.phantoms.scanner import SCANNERS, expose, stamp_marker
from cxrgate.config.cohorts import PhantomConfig
from cxrgate.io.tables import BOXES, conform
from cxrgate.runtime.progress import with_progress

SHARE_ILL = 0.45
CHANCE_OF_EACH_FINDING_IF_ILL = 0.8
CHANCE_OF_EACH_FINDING_APART = 0.4
SHARE_WITH_SECOND_FILM = 0.1
# Below this many, starting the workers takes longer than the work.
PATIENTS_WORTH_WORKERS = 200


def write_hospital(folder: Path, name: str, config: PhantomConfig, *, seed: int) -> None:
    """Write the same bytes for the same name, config and seed.

    The marker has a random stream of its own, so changing its correlation changes nothing else.
    """
    (folder / "films").mkdir(parents=True, exist_ok=True)
    count, films_in = config.patients, folder.absolute()
    workers = Parallel(-1 if count >= PATIENTS_WORTH_WORKERS else 1, return_as="generator")
    drawn = workers(delayed(_write_patient)(films_in, name, config, seed, n) for n in range(count))
    labels, boxes = [], []
    for own_labels, own_boxes in with_progress(drawn, f"Drawing {name}", total=count):
        labels += own_labels
        boxes += own_boxes
    pd.DataFrame(labels).to_csv(folder / "labels.csv", index=False)
    conform(boxes, BOXES).to_csv(folder / "boxes.csv", index=False)


def _write_patient(
    folder: Path, name: str, config: PhantomConfig, seed: int, number: int
) -> tuple[list[dict[str, object]], list[tuple[object, ...]]]:
    """Give the patient's rows of the two sheets."""
    scanner = SCANNERS[config.scanner]
    random = np.random.default_rng([seed, number, *name.encode()])
    patient_id = f"{name}-{number:05}"
    findings = _choose_findings(random, apart=bool(config.marked_finding))
    # These change nothing in the picture. They are there to form subgroups by.
    details = {"sex": "FM"[number % 2], "age": 40 + number * 7 % 40}
    is_ill = config.marked_finding in findings if config.marked_finding else bool(findings)
    chance_of_marker = 0.5 + config.marker_correlation * (0.5 if is_ill else -0.5)

    labels: list[dict[str, object]] = []
    boxes: list[tuple[object, ...]] = []
    for visit in range(1 + (random.random() < SHARE_WITH_SECOND_FILM)):
        chest = draw_chest(
            random,
            findings,
            width=scanner.width,
            height=scanner.height,
            positioning_error=config.positioning_error,
        )
        (marker_random,) = random.spawn(1)
        marked = marker_random.random() < chance_of_marker
        scene = stamp_marker(chest.attenuation, marker_random) if marked else chest.attenuation
        path = f"films/{patient_id}-{visit}.dcm"
        film = expose(scene, scanner, random, patient_id=patient_id)
        film.save_as(folder / path, enforce_file_format=True)
        labels.append(
            {"path": path, "patient_id": patient_id, "marker": int(marked), **details}
            | {finding: int(finding in findings) for finding in FINDINGS}
        )
        boxes += [(path, finding, *box) for finding, box in chest.boxes.items()]
    return labels, boxes


def _choose_findings(random: np.random.Generator, *, apart: bool) -> list[str]:
    if apart:
        return [finding for finding in FINDINGS if random.random() < CHANCE_OF_EACH_FINDING_APART]
    if random.random() >= SHARE_ILL:
        return []
    return [finding for finding in FINDINGS if random.random() < CHANCE_OF_EACH_FINDING_IF_ILL]
