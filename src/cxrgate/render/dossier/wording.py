"""The dossier's fixed words, for readers who know radiology and not this program."""

from cxrgate.gates.checks import Outcome
from cxrgate.gates.policy import GATES
from cxrgate.gates.verdict import NO_PERFORMANCE_GATE

MEANINGS = {
    Outcome.PASS: "On every check, the unfavourable end of the interval clears the limit.",
    Outcome.INSUFFICIENT: "Nothing failed, but the evidence is too thin to pass the model.",
    Outcome.FAIL: "At least one check misses its limit outright.",
}
QUESTIONS = {gate.name: gate.question for gate in GATES} | {
    NO_PERFORMANCE_GATE: "Was its performance tested at all?"
}
AUDIT_TABLES = {
    "AUC when the evidence is hidden": {
        "auc": "Whole film",
        "auc_periphery": "Periphery only",
        "auc_metadata": "Metadata only",
        "auc_before_erasure": "Boxed films against films with no box",
        "auc_lesion_erased": "The same, with lesions erased",
    },
    "Where it looks, on films with boxes": {
        "lesion_area": "Lesion's share of the film",
        "heat_on_lesion": "Grad-CAM on the lesion",
        "pointing_game": "Pointing game",
    },
}
# Each topic: what the dossier shows, and what only the authors can add.
REPORTING_TOPICS = {
    "Data": (
        "Counts of films, patients, labels and exclusions, and how labels were read",
        "Dates, eligibility, consent, de-identification, and who set the reference standard",
    ),
    "Partitions": (
        "Splits by patient, and the search for shared films and patients",
        "Why these hospitals, and any patient known to two of them under different ids",
    ),
    "Training": (
        "Architecture, recipe, tuning, seed, hardware and code version",
        "Why this design, and what was tried outside this study",
    ),
    "Uncertainty": (
        "95% intervals, clustered by patient",
        "The planned sample size, and variation between seeds and between readers",
    ),
    "External testing": (
        "Results and gates by hospital, and how often each was looked at",
        "Whether the limits were fixed in advance, and their clinical basis",
    ),
}
