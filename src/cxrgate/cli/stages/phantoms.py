"""The stage that stands in for a hospital's export."""

from cxrgate import layout
from cxrgate.cli.stages.context import load_study


def phantoms(hospital: str) -> None:
    """Draw one synthetic hospital."""
    from cxrgate.cohorts.phantoms.hospital import write_hospital

    study = load_study()
    write_hospital(layout.RAW / hospital, hospital, study.phantoms[hospital], seed=study.seed)
