"""A simulated hospital, and readers who fill in its sheets."""

import numpy as np
import openpyxl
import pandas as pd
from scipy import special


def hospital(films=6000, prevalence=0.04, shift=2.0, seed=0):
    """Its reports find 90% of the effusions, and flag 1% of the other films."""
    random = np.random.default_rng(seed)
    label = random.random(films) < prevalence
    log_odds = shift * (random.normal(size=films) + shift * (label - 0.5))
    return pd.DataFrame(
        {
            "image_id": [f"f{number:05}" for number in range(films)],
            "patient_id": [f"p{number // 2}" for number in range(films)],
            "accession_number": [f"{number:018}" for number in range(films)],
            "label": label.astype(int),
            "score": special.expit(log_odds + special.logit(prevalence)).round(6),
            "report": (random.random(films) < np.where(label, 0.9, 0.01)).astype(int),
        }
    )


def table_of(films, column):
    return films[["image_id"]].assign(effusion=films[column])


def images_of(films):
    return films[["image_id", "patient_id", "accession_number"]]


def fill_in(path, answers, column="effusion"):
    """Write each answer beside its film's id, as a reader would in Excel."""
    workbook = openpyxl.load_workbook(path)
    _, header, *rows = workbook.active.rows
    place = {cell.value: number for number, cell in enumerate(header)}
    for row in rows:
        if (image_id := row[place["image_id"]].value) in answers:
            row[place[column]].value = answers[image_id]
    workbook.save(path)


def labels_of(films):
    return dict(zip(films["image_id"], films["label"].tolist(), strict=True))
