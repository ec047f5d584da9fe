"""`cxrgate check`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

import cxrgate
from cxrgate.cli.options import LabelWords, label_words, named_files, naming_options
from cxrgate.cli.process import show_all

EXIT_CODES = {"pass": 0, "fail": 3, "insufficient evidence": 4}


def check(
    context: Context,
    policy: Annotated[Path, Option(help="A YAML file of limits, or a whole params.yaml.")],
    truth: Annotated[Path, Option(help="The external cohort's labels.")],
    scores: Annotated[
        list[str], Option(metavar="NAME=FILE", help="candidate=FILE, and optionally champion=FILE.")
    ],
    out: Annotated[Path, Option(help="The folder for verdict.json.")],
    images: Annotated[Path | None, Option(help="Patient ids, and columns for subgroups.")] = None,
    boxes: Annotated[Path | None, Option(help="The lesions' boxes.")] = None,
    detections: Annotated[
        list[str] | None, Option(metavar="candidate=FILE", help="The candidate's boxes.")
    ] = None,
    internal_truth: Annotated[Path | None, Option(help="The internal test set's labels.")] = None,
    internal_scores: Annotated[Path | None, Option(help="The candidate's scores on it.")] = None,
    internal_images: Annotated[Path | None, Option(help="Its patient ids.")] = None,
    validation_truth: Annotated[Path | None, Option(help="Labels to fix thresholds on.")] = None,
    validation_scores: Annotated[Path | None, Option(help="The candidate's scores there.")] = None,
    label: LabelWords = None,
    cohort: Annotated[str, Option(help="The external cohort's name.")] = "external",
    candidates: Annotated[int, Option(help="How many models you are trying at this look.")] = 1,
    look: Annotated[int, Option(help="Which time this is that you judge on these films.")] = 1,
) -> None:
    """Gate a model on its score files. Exits 0 for pass, 3 for fail and 4 for thin evidence."""
    from cxrgate.render.summary import every_check

    # An earlier pass must not be left lying beside a run that failed.
    (out / "verdict.json").unlink(missing_ok=True)
    with naming_options(context, label_words="--label"):
        verdict = cxrgate.check(
            policy,
            truth,
            named_files("--scores", scores),
            images=images,
            boxes=boxes,
            detections=named_files("--detections", detections),
            internal_truth=internal_truth,
            internal_scores=internal_scores,
            internal_images=internal_images,
            validation_truth=validation_truth,
            validation_scores=validation_scores,
            label_words=label_words("--label", label),
            cohort=cohort,
            candidates=candidates,
            look=look,
        )
    verdict.save(out / "verdict.json")
    show_all(every_check(verdict))
    raise Exit(EXIT_CODES[verdict.verdict])
