"""The files that `check` writes."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from cxrgate.data.predictions import ModelCard
from cxrgate.data.receipts import writing_outputs
from cxrgate.data.sheets import write_sheet
from cxrgate.data.test_set import TestSet
from cxrgate.gates.ranking import Ranking
from cxrgate.gates.verdict import Verdict
from cxrgate.metrics.thresholds import (
    Prevalence,
    ThresholdRule,
)
from cxrgate.report.dossier.comparison import ComparisonPage, write_comparison
from cxrgate.report.dossier.page import Dossier, write_dossier
from cxrgate.sampling.worklist import keep_labels, worklist, write_worklist

VERDICT, DOSSIER, WORKLISTS = "verdict.json", "dossier.html", "worklists"
COMPARISON, RANKING, CANDIDATES = "comparison.html", "ranking.csv", "candidates"


def clear(folder: Path) -> None:
    """Remove earlier verdicts, so that a pass is never left lying beside a run that failed."""
    each = (path for kind in ("html", "json") for path in (folder / CANDIDATES).glob(f"*.{kind}"))
    with writing_outputs("check", files := [*_main_files(folder), *each]):
        for path in files:
            path.unlink(missing_ok=True)


def dossier_on(
    title: str,
    card: ModelCard,
    verdict: Verdict,
    test_sets: Sequence[TestSet],
    prevalence: Prevalence | None,
    *,
    is_declared: bool,
) -> Dossier:
    origin = "Its maker's own" if is_declared else ThresholdRule().description
    return Dossier(
        model=title,
        card=card,
        verdict=verdict,
        test_sets=test_sets,
        day=datetime.now(UTC).date(),
        standing="It was judged on its scores alone, and no registry was changed.",
        prevalence=prevalence,
        about=[("Thresholds", f"{origin}." if card.thresholds else "None was given.")],
        lineage=[("Trained on", "Unknown. Nothing shows that it has never seen these films.")],
    )


def write_results(ranking: Ranking, dossiers: Mapping[str, Dossier], folder: Path) -> None:
    """Write the verdict on the best candidate last, so that a folder that has it is whole."""
    best = dossiers[ranking.models[0]]
    several = dossiers if len(dossiers) > 1 else {}
    each = [folder / CANDIDATES / f"{name}.{kind}" for name in several for kind in ("html", "json")]
    with writing_outputs("check", [*_main_files(folder), *each]):
        for name, dossier in several.items():
            write_dossier(dossier, folder / CANDIDATES / f"{name}.html")
            dossier.verdict.save(folder / CANDIDATES / f"{name}.json")
        if several:
            write_comparison(
                ComparisonPage(ranking, dossiers, f"{CANDIDATES}/"), folder / COMPARISON
            )
            write_sheet(ranking.to_frame(), folder / RANKING)
        write_dossier(best, folder / DOSSIER)
        for test_set in () if best.verdict.passed else ranking.test_sets:
            rows = worklist(test_set, best.card.name, best.card.findings)
            write_worklist(rows, folder / WORKLISTS, test_set.name)
            keep_labels(test_set, best.card.name, rows, folder / WORKLISTS)
        best.verdict.save(folder / VERDICT)


def _main_files(folder: Path) -> list[Path]:
    return [folder / name for name in (VERDICT, DOSSIER, COMPARISON, RANKING)]
