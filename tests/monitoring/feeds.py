"""Synthetic scores, in which a patient's films resemble each other."""

import numpy as np
import pandas as pd
from scipy import special

from cxrgate import monitor

MONDAY, WEEK = pd.Timestamp("2025-01-06"), pd.Timedelta(weeks=1)
FINDINGS = ["effusion", "nodule"]


def films_of(patients, *, weeks=None, seed=0, films_each=1):
    random = np.random.default_rng([seed, patients])
    patient = np.arange(patients).repeat(films_each)
    films = pd.DataFrame({"patient_id": [f"p{seed}-{patients}-{number}" for number in patient]})
    films["image_id"] = films["patient_id"] + "-" + films.index.astype(str)
    films["ill"] = (random.random(patients) < 0.25)[patient].astype(int)
    for finding in FINDINGS:
        own = random.normal(size=patients)[patient] + 0.3 * random.normal(size=len(films))
        films[finding] = special.expit(own + 2 * films["ill"] - 3)
    films["view"] = random.choice(["AP", "PA"], patients, p=[0.12, 0.88])[patient]
    films["site"] = random.choice(["North", "South"], patients)[patient]
    if weeks:
        films["time"] = MONDAY + WEEK * pd.Series(random.uniform(0, weeks, len(films)))
    return films


def labels_of(films, **columns):
    return films[["image_id"]].assign(effusion=films["ill"], **columns)


def shifted(films, rows, by=1.0):
    moved = special.expit(special.logit(films["effusion"]) + by)
    return films.assign(effusion=films["effusion"].mask(rows, moved))


def watched(reference, recent, **options):
    return monitor(reference, recent, findings=FINDINGS, **options)


def signals(*tables, **options):
    return set(watched(*tables, **options).alarms["signal"])
