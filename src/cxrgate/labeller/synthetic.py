"""Synthetic reports with known spans. They test the code, and show nothing about real prose."""

import random
import re
from collections.abc import Collection

from cxrgate.data.findings import DEFAULT_FINDINGS
from cxrgate.labeller.corpus import Report, Span
from cxrgate.labeller.label_sets import HEDGE

CHANCE_OF_EACH_FINDING = 0.12
CHOICE = re.compile(r"\{([^{}]*)\}")

# Each {a|b} is drawn anew.
SIZE, SIDE = "{||small |large |moderate }", "{||left |right |bilateral }"
ZONE = "{||upper lobe |lower lobe |middle lobe |basal |apical }"
NAMES = {
    "aortic_calcification": "{aortic calcification|calcification of the aorta|calcified aorta}",
    "cardiomegaly": "{||mild |moderate |marked }{cardiomegaly|cardiomegaly|cardiac enlargement}",
    "effusion": SIZE + SIDE + "{pleural effusion|effusion|pleural effusions|pleural fluid}",
    "fracture": "{||acute |healed }" + SIDE + "{|rib |clavicle |vertebral }{fracture|fractures}",
    "mass": "{||4 cm |6 cm }" + SIDE + ZONE + "{|lung |hilar }{mass|masses}",
    "nodule": "{||8 mm |1.5 cm }" + SIDE + ZONE + "{|lung |pulmonary }{nodule|nodules}",
    "pneumonia": SIDE + ZONE + "{pneumonia|pneumonia|pneumonic consolidation}",
    "pneumothorax": SIZE + SIDE + "{|apical }pneumothorax",
    "tuberculosis": "{|active |miliary |cavitating }{tuberculosis|TB}",
}
STATED = "{|there is |there is a |findings of |consistent with }#{||| is seen| is present| noted}"
HEDGED = "{possible #|probable #|# cannot be excluded|this may represent #|suspicious for #}"
COMPARED = "{{new|stable|increasing|persistent} #|# is {unchanged|larger} since the last film}"
DENIED = (
    "{{no|there is no|no evidence of|negative for|without|no acute} #"
    "|# {is not seen|is absent|has resolved}}"
)
LARGE_HEART = "{the heart is|heart size is|the cardiac silhouette is} {|mildly }enlarged"
FILLERS = {
    "{the lungs are clear|lungs are well expanded|the mediastinum is normal|no acute abnormality"
    "|no acute cardiopulmonary disease|no focal consolidation|the bones are intact}": "normal",
    "{CT is advised|recommend a follow-up film in six weeks|please correlate}": "recommendation",
    "{no change since the last film|compared with the prior study}": "comparison",
}
NORMAL_HEART = "{the heart is|heart size is} {normal|not enlarged|within normal limits}"

type Clause = tuple[str, set[str]]


def make_reports(count: int, *, seed: int) -> list[Report]:
    draw = random.Random(seed)
    return [
        make_report(draw, [name for name in NAMES if draw.random() < CHANCE_OF_EACH_FINDING])
        for _ in range(count)
    ]


def make_report(draw: random.Random, findings: Collection[str]) -> Report:
    clauses = _clauses(draw, list(findings))
    draw.shuffle(clauses)
    asked = NAMES[draw.choice(DEFAULT_FINDINGS)]
    text = _drawn(draw, "{|FINDINGS: |INDICATION: {cough|fever|known " + asked + "}.\nFINDINGS: }")
    spans = []
    for number, (template, labels) in enumerate(clauses, start=1):
        clause = _drawn(draw, template)
        if not text.endswith(("; ", ", ")):
            clause = clause[0].upper() + clause[1:]
        clause += "." if number == len(clauses) else draw.choice("....;")
        spans.append(Span(start=len(text), end=len(text) + len(clause), labels=sorted(labels)))
        text += clause + " "
    present = {label for span in spans for label in span.labels}
    known = {label: label in present for label in (*NAMES, *FILLERS.values(), HEDGE)}
    return Report(text=text.strip(), labels=known, spans=spans)


def _clauses(draw: random.Random, findings: list[str]) -> list[Clause]:
    absent = draw.sample(
        [name for name in NAMES if name not in findings], len(NAMES) - len(findings)
    )
    clauses: list[Clause] = [
        (filler, {FILLERS[filler]}) for filler in draw.sample(list(FILLERS), draw.randint(1, 2))
    ]
    if "cardiomegaly" in absent and draw.random() < 0.5:
        clauses.append((NORMAL_HEART, {"normal"}))
    for denied in (absent[: draw.randint(0, 3)], absent[3 : draw.randint(3, 4)]):
        if denied:
            clauses.append((DENIED.replace("#", _listed(denied, "or")), {"normal"}))

    draw.shuffle(findings)
    while findings:
        together = [findings.pop() for _ in findings[: draw.choice([1, 1, 2])]]
        manners: list[Clause] = [(STATED, set()), (HEDGED, {HEDGE}), (COMPARED, {"comparison"})]
        ((manner, remarks),) = draw.choices(manners, [6, 2, 2])
        if together == ["cardiomegaly"] and draw.random() < 0.4:
            manner, remarks = LARGE_HEART, set()
        clauses.append(
            (manner.replace("#", _listed(together, "{and|with}")), {*together, *remarks})
        )
    return clauses


def _listed(findings: list[str], conjunction: str) -> str:
    *others, last = (NAMES[finding] for finding in findings)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _drawn(draw: random.Random, template: str) -> str:
    while CHOICE.search(template):
        template = CHOICE.sub(lambda choice: draw.choice(choice[1].split("|")), template)
    return template
