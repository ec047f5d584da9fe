"""`cxrgate.Study`: a study's folder, opened from anywhere."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cxrgate.audit.figures import FIGURES_FILE, load_figures
from cxrgate.data.cohort import Cohort
from cxrgate.data.predictions import Predictions
from cxrgate.data.tables import COMPARISONS, INTERNAL, load_metrics
from cxrgate.datasets.folder import load_rejected
from cxrgate.errors import InputError, suggest
from cxrgate.gates.verdict import Verdict
from cxrgate.study.freshness import current_subject, is_todays_basis, stale
from cxrgate.study.loading import StudyFolder, load_held_out

if TYPE_CHECKING:
    import torch

    from cxrgate.models.bundle import BundledModel
    from cxrgate.study.registry import Registry


class Study(StudyFolder):
    """A study's settings, and the results that `dvc repro` has left in its folder.

    The settings are read once. Open the study again after changing params.yaml.

    Args:
        folder: The folder that has the study's params.yaml.

    Raises:
        InputError: There is no params.yaml there, or a setting in it is faulty.

    Examples:
        >>> study = cxrgate.Study("study")
        >>> study.name
        'synthetic-stored'
    """

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    def cohort(self, name: str) -> Cohort:
        """Load a cohort's tables.

        Args:
            name: A cohort in params.yaml, or "internal" for the internal test set. An internal
                cohort under its own name includes the films that the models learned from.

        Returns:
            A cohort, as `ingest` gives one. The internal test set's `rejected` is empty.

        Raises:
            InputError: There is no such cohort, or it has not been ingested yet.

        Examples:
            >>> len(cxrgate.Study("study").cohort("away").images)
            32
        """
        _refuse_unknown(
            name, "cohort", dict.fromkeys([*self.config.test_cohorts, *self.config.cohorts])
        )
        if name == INTERNAL:
            self._made(self.paths.held_out / INTERNAL)
            return load_held_out(self, INTERNAL)
        folder = self._made(self.paths.cohorts / name)
        return replace(Cohort.load(folder, self.sources[name]), rejected=load_rejected(folder))

    def model(self, name: str) -> "BundledModel":
        """Open a model's bundle, on the device that the study's `compute` names.

        Args:
            name: A model in params.yaml. For a registered version, use `load_model`.

        Returns:
            A `Model`, as `load_model` gives one.

        Raises:
            InputError: There is no such model, it has not been exported yet, or it is known only
                by its scores.

        Examples:
            >>> cxrgate.Study("study").model("chexnet").findings
            ['cardiomegaly', 'effusion']
        """
        from cxrgate.models.bundle import open_bundle

        bundle = self._made(self.paths.bundles / self._model(name))
        is_own_code = self.config.ready_made[name] is not None
        return open_bundle(bundle, self.compute.device, study=self.folder, trust_code=is_own_code)

    def predictions(self, model: str, cohort: str) -> Predictions:
        """Load a model's output on a held-out cohort.

        Args:
            model: A model in params.yaml.
            cohort: An external cohort, or "internal" for the internal test set.

        Returns:
            An object with the DataFrames `scores` and `detections`. The latter is None for a model
            that gives no boxes.

        Raises:
            InputError: There is no such model or held-out cohort, or it has not been scored yet.

        Examples:
            >>> cxrgate.Study("study").predictions("chexdet", "away").scores.columns.tolist()
            ['image_id', 'finding', 'score']
        """
        _refuse_unknown(cohort, "held-out cohort", self.config.test_cohorts)
        return Predictions.load(self._made(self.paths.predictions / self._model(model) / cohort))

    def metrics(self) -> pd.DataFrame:
        """Load every model's figures on every held-out cohort.

        Returns:
            A row for each cohort, model, finding and metric, with its estimate and interval.

        Raises:
            InputError: The study has not been evaluated yet.

        Examples:
            >>> metrics = cxrgate.Study("study").metrics()
            >>> len(metrics.query("metric == 'auc' and cohort == 'away'"))
            4
        """
        return load_metrics(self._made(self.paths.metrics))

    def comparisons(self) -> pd.DataFrame:
        """Load the paired comparisons between the models.

        Returns:
            A row for each cohort, pair, finding and metric, with `model_a` minus `model_b`.

        Raises:
            InputError: The study has not been evaluated yet.

        Examples:
            >>> cxrgate.Study("study").comparisons().loc[0, ["model_a", "model_b"]].tolist()
            ['chexnet', 'chexdet']
        """
        return load_metrics(self._made(self.paths.comparisons), COMPARISONS)

    def audit(self, model: str) -> pd.DataFrame:
        """Load a model's shortcut audit on the internal test set.

        Args:
            model: A model in params.yaml.

        Returns:
            The table that `audit_model` gives.

        Raises:
            InputError: There is no such model, or it has not been audited yet.

        Examples:
            >>> "pointing_game" in set(cxrgate.Study("study").audit("chexnet")["metric"])
            True
        """
        figures = self.paths.audits / self._model(model) / FIGURES_FILE
        return load_figures(self._made(figures))

    def verdict(self, model: str) -> Verdict:
        """Load the verdict on a model's present weights, data and policy.

        Args:
            model: A model in params.yaml.

        Returns:
            A verdict, as `check` gives one.

        Raises:
            InputError: There is no such model, it has not been judged yet, or its weights, data or
                policy have changed since.

        Examples:
            >>> verdict = cxrgate.Study("study").verdict("chexdet")
            >>> verdict.verdict == "pass", len(verdict.to_frame().query("outcome == 'pass'"))
            (True, 8)
        """
        verdict = Verdict.load(self._made(self.paths.verdicts / f"{self._model(model)}.json"))
        if not is_todays_basis(self, current_subject(self, model)["bundle"], verdict.basis):
            raise stale(f"The weights, data or policy have changed since {model} was judged")
        return verdict

    @property
    def registry(self) -> "Registry":
        """The champion and its ledger, with `status`, `history`, `approve` and `rollback`.

        Examples:
            >>> cxrgate.Study("study").registry.status().champion.version
            1
        """
        from cxrgate.study.registry import Registry

        return Registry(self)

    @property
    def device(self) -> "torch.device":
        from cxrgate.runtime.hardware import choose_device

        return choose_device(self.compute.device)

    def _model(self, name: str) -> str:
        _refuse_unknown(name, "model", self.config.models)
        return name

    def _made(self, path: Path) -> Path:
        if not path.exists():
            raise InputError(
                f"There is no {self.paths.relative(path)} in {self.folder} yet.\n"
                "Run `dvc repro` there, or fetch the results with `dvc pull`."
            )
        return path


def _refuse_unknown(name: str, kind: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f'The study has no {kind} "{name}". {suggest(str(name), known)}')
