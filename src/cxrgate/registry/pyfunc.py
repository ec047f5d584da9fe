"""What `mlflow.pyfunc.load_model` returns. Registered versions name this module: never move it."""

from pathlib import Path

import numpy as np
import pandas as pd

from cxrgate.imaging.radiograph import decode_radiograph, resize_for_model
from cxrgate.inference.predict import read_batch
from cxrgate.models.bundle import Bundle


class FilmScorer:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        """Score the files in the `image` column, given as bytes: a column per finding."""
        findings = self._bundle.manifest.findings
        scores = [self._score(row, content) for row, content in enumerate(model_input["image"])]
        return pd.DataFrame(scores, model_input.index, findings, dtype=np.float64)

    def _score(self, row: int, content: bytes) -> list[float]:
        film, _ = decode_radiograph(content, name=f"image {row}")
        pixels = resize_for_model(film, self._bundle.manifest.network.size)
        return read_batch(self._bundle.network, pixels[None], localise=False).scores[0].tolist()


def _load_pyfunc(data_path: str) -> FilmScorer:
    return FilmScorer(Bundle.load(Path(data_path)))
