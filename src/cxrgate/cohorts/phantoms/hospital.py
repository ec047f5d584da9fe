"""Write a synthetic hospital's export: DICOM files, a sheet of labels and a sheet of boxes."""

from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.cohorts.phantoms.chest import FINDINGS, draw_chest
from cxrgate.cohorts.phantoms.scanner import SCANNERS, expose, stamp_marker
from cxrgate.config.cohorts import PhantomConfig
from cxrgate.io.tables import BOXES, conform
from cxrgate.runtime.progress import with_progress

SHARE_ILL = 0.45
CHANCE_OF_EACH_FINDING_IF_ILL = 0.8
CHANCE_OF_EACH_FINDING_APART = 0.4
SHARE_WITH_SECOND_FILM = 0.1


def write_hospital(folder: Path, name: str, config: PhantomConfig, *, seed: int) -> None:
    """Write the same bytes for the same name, config and seed.

    The marker has a random stream of its own, so changing its correlation changes nothing else.
    """
    scanner = SCANNERS[config.scanner]
    (folder / "films").mkdir(parents=True, exist_ok=True)
    labels, boxes = [], []
    for number in with_progress(range(config.patients), f"Drawing {name}", total=config.patients):
        random = np.random.default_rng([seed, number, *name.encode()])
        patient_id = f"{name}-{number:05}"
        findings = _choose_findings(random, apart=bool(config.marked_finding))
        # These change nothing in the picture. They are there to form subgroups by.
        details = {"sex": "FM"[number % 2], "age": 40 + number * 7 % 40}
        is_ill = config.marked_finding in findings if config.marked_finding else bool(findings)
        chance_of_marker = 0.5 + config.marker_correlation * (0.5 if is_ill else -0.5)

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

    pd.DataFrame(labels).to_csv(folder / "labels.csv", index=False)
    conform(boxes, BOXES).to_csv(folder / "boxes.csv", index=False)


def _choose_findings(random: np.random.Generator, *, apart: bool) -> list[str]:
    if apart:
        return [finding for finding in FINDINGS if random.random() < CHANCE_OF_EACH_FINDING_APART]
    if random.random() >= SHARE_ILL:
        return []
    return [finding for finding in FINDINGS if random.random() < CHANCE_OF_EACH_FINDING_IF_ILL]
