"""The dossier's fixed words, for readers who know radiology and not this program."""

import re
from dataclasses import dataclass, field

from cxrgate.gates.policy import GATES
from cxrgate.gates.verdict import NO_PERFORMANCE_GATE, Outcome
from cxrgate.pages import in_words

DECISIONS = {
    Outcome.PASS: "Passed",
    Outcome.INSUFFICIENT: "Not enough evidence",
    Outcome.FAIL: "Refused",
}
NOT_TESTED = "Not tested"
ANSWERS = {Outcome.PASS: "Passed", Outcome.INSUFFICIENT: "Not shown", Outcome.FAIL: "No"}
QUESTIONS = {gate.name: gate.question for gate in GATES} | {
    NO_PERFORMANCE_GATE: "Was its performance tested at all?"
}
ROLES = {
    "internal": "its own hospital",
    "external": "another hospital",
    "extra": "further films to learn from",
}
# What a policy's keys are called in a sentence. Any other key is spelled out.
SETTINGS = {
    "auc_floor": "floor for the AUC",
    "max_auc_drop": "limit on the fall in AUC",
    "noninferiority_margin": "margin against the champion",
    "reader_margin": "margin against the radiologists",
    "localisation_floor": "floor for finding lesions",
    "pointing_floor": "floor for pointing at lesions",
    "sensitivity_floor": "floor for sensitivity",
    "specificity_floor": "floor for specificity",
    "subgroup_auc_floor": "floor for subgroups",
    "calibration_slope": "range for the calibration slope",
    "calibration_intercept": "range for its intercept",
    "min_positives": "least number of positive patients",
    "min_negatives": "least number of negative patients",
    "accept_model_labels": "the option to accept such labels",
    "correct_for_looks": "the option to allow for many tries",
}
KEYS = re.compile(
    rf"\b({'|'.join(key for gate in GATES for key in gate.model_fields if '_' in key)})\b"
)
TERMS = {
    "gate": "is one question that the model must pass.",
    "policy": "is the list of limits that the study's authors set.",
    "AUC": "is the chance that a film with the finding scores above one without it: "
    "0.5 is guessing, and 1 is perfect.",
    "bound": "is the least favourable value that the films leave plausible.",
    "effective patient": "is one picked at random. A weighted sample counts for as many as would "
    "tell as much.",
    "shortcut": "is something that goes with a disease and is no sign of it, such as a marker.",
    "transplant": "gives a film another patient's surround, devices, sharpness and grey levels.",
    "class gap": "is how much higher the model scores films with the finding than those without.",
    "champion": "is the model that the registry serves.",
    "threshold": "is the score from which a film is called positive.",
    "lesion sensitivity": "is the share of lesions that a box finds, with one false box a film.",
    "overlap": "is the area that two boxes share, over the area that they cover.",
    "fixed box": "is one box in the same place on every film, which reads nothing.",
    "fixed point": "is one point in the same place on every film, which reads nothing.",
    "sensitivity": "is the share of positive films that are called.",
    "specificity": "is the share of negative films that are not called.",
    "positive predictive value": "is the share of calls that are right, in this cohort's mix or "
    "at a stated prevalence.",
    "wAFROC": "is the chance that a lesion's box outscores every false box on a negative film. "
    "A model that draws nothing scores 0.5.",
    "calibration": "is how well scores match the share of films that are positive. "
    "The ideal slope is 1, and the ideal intercept 0.",
    "prevalence": "is the share of films that have the finding.",
    "interval": "is the range of values that the films leave plausible.",
    "Grad-CAM": "is a map of the parts of a film that raised a classifier's score.",
    "validation": "is a set of films that chooses settings, and is neither learned from nor "
    "tested on.",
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
        "Intervals, clustered by patient",
        "The planned sample size, and variation between seeds and between readers",
    ),
    "External testing": (
        "Results and gates by hospital, and how often each was looked at",
        "Whether the limits were fixed in advance, and their clinical basis",
    ),
}


def plain(text: str) -> str:
    """Put words in place of a policy's keys."""
    text = text.replace("gates.same_hospital_waiver gives", "the policy gives")
    return KEYS.sub(lambda key: SETTINGS.get(key[1], in_words(key[1])), text)


def sentence(text: str) -> str:
    text = plain(text)
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))


def css_string(text: str) -> str:
    r"""Escape text for use between quotes in a style sheet.

    >>> print(css_string('a"</'))
    a\000022\00003c\00002f
    """
    return re.sub(r"[^A-Za-z0-9]", lambda found: f"\\{ord(found[0]):06x}", text)


@dataclass
class Glossary:
    """Explains each term once on a page, where it first appears."""

    explained: set[str] = field(default_factory=set)

    def new_in(self, text: str) -> dict[str, str]:
        new = {
            term: meaning
            for term, meaning in TERMS.items()
            if term not in self.explained and re.search(rf"\b{term}s?\b", text, re.IGNORECASE)
        }
        self.explained |= new.keys()
        return new
