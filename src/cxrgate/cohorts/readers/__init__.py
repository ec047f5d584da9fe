"""One module per layout. Each turns a source folder into a `Cohort` of the films that it lists.

A reader opens no film: `ingest` adds what only the files can tell.
"""

from collections.abc import Callable, Sequence

from cxrgate.cohorts.readers.folders import read_folders
from cxrgate.cohorts.readers.nih import read_nih
from cxrgate.cohorts.readers.table import read_table
from cxrgate.config.cohorts import CohortConfig
from cxrgate.tables import Cohort

READERS: dict[str, Callable[[CohortConfig, Sequence[str]], Cohort]] = {
    "folders": read_folders,
    "nih": read_nih,
    "table": read_table,
}
