"""Bring the audit.csv of an earlier release up to date."""

import pandas as pd


def migrate_figures(figures: pd.DataFrame) -> pd.DataFrame:
    """Add the column `blocks` to the first release's table, in which no row blocks.

    The rows of probes that are no longer run, such as `auc_periphery`, are kept as they are.
    """
    return figures if "blocks" in figures else figures.assign(blocks=False)
