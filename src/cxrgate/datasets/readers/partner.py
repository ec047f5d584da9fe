"""The file that `cxrgate partner` writes at a hospital that cannot send its films."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from cxrgate.data.files import hash_files
from cxrgate.data.tables import BOXES, conform
from cxrgate.datasets.partner_file import PARTNER_FILES, RAN, load_partner_files, partner_paths
from cxrgate.datasets.reader import CohortConfig, Listing


class PartnerReader(CohortConfig):
    brings_scores = True

    role: Literal["external"]
    films: Literal[False] = False

    def read(self, findings: Sequence[str]) -> Listing:
        files = load_partner_files(self.source)
        file, ids = files[0], files[0].image_ids
        films = pd.DataFrame([film.details for film in file.films], range(len(ids))).fillna("")
        films = films.assign(
            image_id=ids,
            patient_id=[file.id_of(film.patient) for film in file.films],
            path=ids,
            **{PARTNER_FILES: hash_files(partner_paths(self.source))},
        )
        boxes = [
            (image_id, *box)
            for image_id, film in zip(ids, file.films, strict=True)
            for box in film.boxes
        ]
        checks = [check for check in file.checks if all(check in other.checks for other in files)]
        return Listing(
            films.astype("str"),
            pd.DataFrame([film.labels for film in file.films], dtype="Int8"),
            conform(boxes, BOXES),
            [f"{RAN}{'; '.join(checks)}.", *file.notes],
            file.set_aside,
            facts=file.facts.model_copy(update={"is_partners": True}),
        )
