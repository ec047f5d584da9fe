"""What `mlflow.pyfunc.load_model` returns. Registered versions name this module: never move it."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from cxrgate.data.settings import parse_as
from cxrgate.deployment.predict import score_opened, unfamiliar
from cxrgate.imaging.faults import Fault, UnreadableFilmError
from cxrgate.imaging.intake import admit, describe
from cxrgate.models.bundle import BundledModel, open_bundle
from cxrgate.models.manifest import bundle_hash
from cxrgate.models.model import Model, framing_of, run_model
from cxrgate.registry.api import Device
from cxrgate.registry.fetch import recognising

log = logging.getLogger(__name__)

DEVICE = "CXRGATE_DEVICE"
DETAILS = ["scores", "decisions", "boxes", "unfamiliar", "refused", "notes"]


class RefusedFilmError(UnreadableFilmError, MlflowException):
    """As an MLflow error, its cause reaches a server's client, with status 400 and no traceback."""

    def __init__(self, name: str, fault: Fault) -> None:
        advice = "Send a frontal chest film: DICOM, PNG or JPEG, in base64 under dataframe_records."
        MlflowException.__init__(self, f"{name}: {fault}. {advice}", INVALID_PARAMETER_VALUE)
        self.fault = fault

    def __str__(self) -> str:
        return self.message


class FilmScorer:
    """Scores films for MLflow. `registered` gives the same model, with its standing."""

    def __init__(self, model: BundledModel, registered: Callable[[], Model | None]) -> None:
        self._model, self._registered = model, registered
        self._quick = model.for_scores_only()
        # A server calls from many threads, in which detectron2 is not safe.
        self._one_at_a_time = Lock()

    def predict(
        self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Score the files in the `image` column, given as bytes: a column per finding.

        With the param `details`, give the `DETAILS` of each, and let none fail the rest.
        """
        films = model_input["image"]
        if params and params.get("details"):
            return pd.DataFrame(map(self._details, films), model_input.index, DETAILS, dtype=object)
        scores = [self._score(row, content) for row, content in enumerate(films)]
        return pd.DataFrame(scores, model_input.index, list(self._model.findings), np.float64)

    def _score(self, row: int, content: bytes) -> list[float]:
        with self._one_at_a_time:
            if isinstance(film := admit(content, framing_of(self._model)), Fault):
                raise RefusedFilmError(f"image {row}", film)
            if unfamiliar(self._registered() or self._model, film.pixels[None])[0]:
                log.warning(f"image {row} is unfamiliar. Only a reply with `details` says so.")
            return run_model(self._quick, film.pixels[None]).scores[0].tolist()

    def _details(self, content: bytes) -> list[object]:
        with self._one_at_a_time:
            if isinstance(film := admit(content, framing_of(self._model)), Fault):
                return [None, None, None, None, asdict(film), None]
            # No reply names the patient, so the server needs no key for the hash.
            description = describe(content) | {"patient_id": ""}
            scored = score_opened(
                self._registered() or self._model, [("", (film, description))], {}
            )
        calls, mark = scored.scores.set_index("finding"), scored.images["unfamiliar"].iloc[0]
        boxes = scored.boxes.drop(columns="image_id").to_dict("records")
        return [
            calls["score"].to_dict(),
            calls["decision"].dropna().to_dict(),
            None if scored.detections is None else boxes,
            None if pd.isna(mark) else bool(mark),
            None,
            calls.loc[calls["note"] != "", "note"].to_dict(),
        ]


def _load_pyfunc(data_path: str) -> FilmScorer:
    device = parse_as(Device, os.environ.get(DEVICE) or "cpu", origin=DEVICE)
    model = open_bundle(bundle := Path(data_path), device)
    # Without a server's address, MLflow itself found the model by the database in this folder.
    return FilmScorer(model, recognising(model, bundle_hash(bundle), Path().absolute()))
