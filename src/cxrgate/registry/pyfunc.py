"""What `mlflow.pyfunc.load_model` returns. Registered versions name this module: never move it."""

from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from cxrgate.imaging.radiograph import Fault, UnreadableFilmError
from cxrgate.inference.intake import admit
from cxrgate.inference.predict import read_batch
from cxrgate.models.bundle import Bundle


class RefusedFilmError(UnreadableFilmError, MlflowException):
    """As an MLflow error, its cause reaches a server's client, with status 400 and no traceback."""

    def __init__(self, name: str, fault: Fault) -> None:
        advice = "Send a frontal chest film: DICOM, PNG or JPEG, in base64 under dataframe_records."
        MlflowException.__init__(self, f"{name}: {fault}. {advice}", INVALID_PARAMETER_VALUE)
        self.fault = fault

    def __str__(self) -> str:
        return self.message


class FilmScorer:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        # A server calls from many threads, in which detectron2 is not safe.
        self._one_at_a_time = Lock()

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        """Score the files in the `image` column, given as bytes: a column per finding."""
        findings = self._bundle.manifest.findings
        scores = [self._score(row, content) for row, content in enumerate(model_input["image"])]
        return pd.DataFrame(scores, model_input.index, findings, dtype=np.float64)

    def _score(self, row: int, content: bytes) -> list[float]:
        network = self._bundle.network
        with self._one_at_a_time:
            if isinstance(film := admit(content, network.config.size), Fault):
                raise RefusedFilmError(f"image {row}", film)
            return read_batch(network, film.pixels[None], localise=False).scores[0].tolist()


def _load_pyfunc(data_path: str) -> FilmScorer:
    return FilmScorer(Bundle.load(Path(data_path)))
