"""What `load_model` returns for a labeller. Registered versions name this module: never move it."""

from pathlib import Path

import pandas as pd

from cxrgate.labeller.bundle import Labeller
from cxrgate.labeller.labelling import label_batches
from cxrgate.labeller.markup import plain_text


class ReportLabeller:
    def __init__(self, labeller: Labeller) -> None:
        self._labeller = labeller

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        """Label the `text` column: 1, 0 or NaN in a column per label."""
        texts = model_input["text"]
        if any(isinstance(text, list) for text in texts):
            # MLflow hands over {"text": [...]} as one row that holds the list.
            texts = texts.explode(ignore_index=True)
        batches = label_batches(self._labeller, texts.fillna("").map(plain_text))
        rows = [report.labels for batch in batches for report in batch]
        return pd.DataFrame(rows, texts.index, self._labeller.manifest.labels, dtype=float)


def _load_pyfunc(data_path: str) -> ReportLabeller:
    return ReportLabeller(Labeller.load(Path(data_path)))
