"""Report what development films say of a study's models: to DVC, to MLflow and in words."""

import re
from collections.abc import Iterator, Sequence

from cxrgate.metrics.validation import Leaning, ValidationFigures
from cxrgate.report.text import TextTable
from cxrgate.study.loading import StudyFolder, load_validation
from cxrgate.study.repair_cost import repair_cost

UNMEASURED = "not measured"


def headlines(study: StudyFolder, name: str) -> dict[str, dict[str, float]]:
    """Give a model's figures under "validation" and "left_out", as far as it has any."""
    if (figures := load_validation(study, name)) is None:
        return {}
    cost = repair_cost(study, name)
    # MLflow allows few other characters in a name, and DVC would split one at a dot.
    aucs = {re.sub(r"\W+", "_", at): auc.value for at, auc in figures.left_out.items()}
    groups: dict[str, dict[str, float | None]] = {
        "validation": {
            "auc": figures.auc.value if figures.auc else None,
            "lesion_sensitivity": figures.lesion_sensitivity,
            "shortcut_share": _share(figures.transplant),
            "confounder_share": _share(figures.confounder),
            "repair_cost": cost.cost.value if cost else None,
        },
        "left_out": {
            "lowest_auc": min(aucs.values(), default=None),
            **{f"auc_at_{hospital}": auc for hospital, auc in aucs.items()},
        },
    }
    known = {
        group: {key: round(value, 4) for key, value in own.items() if value is not None}
        for group, own in groups.items()
    }
    return {group: own for group, own in known.items() if own}


def as_table(figures: dict[str, ValidationFigures]) -> TextTable:
    headings = ["Model", "Mean AUC", "Lesion sensitivity", "Shortcut share"]
    rows = [
        [
            name,
            f"{own.auc:.3f}" if own.auc else UNMEASURED,
            _lesion_sensitivity(own),
            "\n".join(map(_in_words, leanings_of(own))) or UNMEASURED,
        ]
        for name, own in figures.items()
    ]
    if any(own.left_out for own in figures.values()):
        headings.append("Mean AUC at a hospital that was left out")
        for row, own in zip(rows, figures.values(), strict=True):
            aucs = (f"{hospital}: {auc:.3f}" for hospital, auc in own.left_out.items())
            row.append("\n".join(aucs) or UNMEASURED)
    return TextTable(headings, rows, spaced=True)


def leanings_of(figures: ValidationFigures) -> list[Leaning]:
    return list(filter(None, [figures.transplant, figures.confounder]))


def warnings_of_repair(study: StudyFolder, names: Sequence[str]) -> Iterator[str]:
    costs = filter(None, (repair_cost(study, name) for name in names))
    return filter(None, (cost.warning for cost in costs))


def _share(leaning: Leaning | None) -> float | None:
    return leaning.share.value if leaning else None


def _lesion_sensitivity(figures: ValidationFigures) -> str:
    own, fixed = figures.lesion_sensitivity, figures.fixed_box_sensitivity
    if own is None or fixed is None:
        return UNMEASURED
    return f"{own:.0%} (a fixed box: {fixed:.0%})"


def _in_words(leaning: Leaning) -> str:
    cause = f" by {leaning.column}" if leaning.column else ""
    ending = ": too much" if leaning.blocks else ""
    return f"{leaning.share:.0%}{cause} for {leaning.finding}{ending}"
