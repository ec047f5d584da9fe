"""`cxrgate partner`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from cxrgate.cli.datasets import FORMATS, cohort_options
from cxrgate.cli.options import naming_options
from cxrgate.cli.process import load, tune_the_allocator
from cxrgate.data.findings import canonical_names
from cxrgate.errors import InputError


def partner(
    context: Context,
    source: Annotated[Path, Argument(help="The sheet for `table`, or else the data set's folder.")],
    model: Annotated[list[Path], Option(help="A bundle that the study sent. Repeatable.")],
    out: Annotated[Path, Option(help="The .json file to send back.")],
    reader: Annotated[str, Option("--format", help=FORMATS)] = "table",
    boxes: Annotated[Path | None, Option(help="A sheet of boxes, for `table`.")] = None,
    options: Annotated[
        Path | None, Option(help="A YAML file of other settings, as a cohort has in params.yaml.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(help="Another column to group films by, such as ward. Repeatable.")
    ] = None,
    trust_code: Annotated[
        bool, Option("--trust-code", help="Run a model that is Python code.")
    ] = False,
) -> None:
    """Score your films for another hospital's study, into one file with no identifier or pixel."""
    from cxrgate.data.receipts import writing_outputs
    from cxrgate.datasets.api import config_of

    if out.suffix != ".json":
        raise InputError(f"--out {out}: the file's name must end in .json.")
    config = config_of(source, reader, cohort_options(options, boxes=boxes))
    scoring = load("cxrgate.deployment.partner")
    tune_the_allocator()
    with naming_options(context), writing_outputs("partner", [out]):
        file = scoring.score_for_a_study(
            config, model, keep=canonical_names(keep), trust_code=trust_code
        )
        file.save(out)
    print(f"Wrote {out}. {scoring.describe(file)}")
