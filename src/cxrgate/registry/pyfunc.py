"""What `mlflow.pyfunc.load_model` returns. Registered versions name this module: never move it."""

from pathlib import Path
from threading import Lock

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from cxrgate.imaging.radiograph import Fault, UnreadableFilmError
from cxrgate.inference.intake import admit
from cxrgate.inference.model import run_model
from cxrgate.ready.model import BundledModel, open_bundle
from cxrgate.runtime.hardware import choose_device


class RefusedFilmError(UnreadableFilmError, MlflowException):
    """As an MLflow error, its cause reaches a server's client, with status 400 and no traceback."""

    def __init__(self, name: str, fault: Fault) -> None:
        advice = "Send a frontal chest film: DICOM, PNG or JPEG, in base64 under dataframe_records."
        MlflowException.__init__(self, f"{name}: {fault}. {advice}", INVALID_PARAMETER_VALUE)
        self.fault = fault

    def __str__(self) -> str:
        return self.message


class FilmScorer:
    def __init__(self, model: BundledModel) -> None:
        self._model = model.for_scores_only()
        # A server calls from many threads, in which detectron2 is not safe.
        self._one_at_a_time = Lock()

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        """Score the files in the `image` column, given as bytes: a column per finding."""
        findings = list(self._model.findings)
        scores = [self._score(row, content) for row, content in enumerate(model_input["image"])]
        return pd.DataFrame(scores, model_input.index, findings, dtype=np.float64)

    def _score(self, row: int, content: bytes) -> list[float]:
        with self._one_at_a_time:
            if isinstance(film := admit(content, self._model.size), Fault):
                raise RefusedFilmError(f"image {row}", film)
            return run_model(self._model, film.pixels[None]).scores[0].tolist()


def _load_pyfunc(data_path: str) -> FilmScorer:
    return FilmScorer(open_bundle(Path(data_path), choose_device("cpu")))
