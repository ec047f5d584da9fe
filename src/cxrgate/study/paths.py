"""Where a study keeps its files. Its dvc.yaml names the same paths."""

from pathlib import Path

from cxrgate.errors import InputError

PARAMS, GRAPH, LOCK = "params.yaml", "dvc.yaml", "dvc.lock"
RAW = Path("data/raw")
REPORT_LABELS_FILE = "truth.parquet"
HEAT_MAPS_FILE = "heat_maps.npy"
PROVENANCE_FILE = "provenance.json"
ORIGIN_FILE = "origin.json"
# Beside a folder for each held-out cohort, and no cohort's name starts with an underscore.
VALIDATION_FOLDER = "_validation"
VALIDATION_FILE, VALIDATION_AUDIT_FILE = "figures.json", "validation.csv"


def find_study(start: Path) -> Path:
    """Give the nearest folder, from this one upwards, that has a params.yaml."""
    for folder in (start, *start.parents):
        if (folder / PARAMS).is_file():
            return folder
    raise InputError(
        f"{start} is in no study: neither it nor a folder above it has a {PARAMS}.\n"
        "Go to the study's folder, or start one with `cxrgate init`."
    )


class Paths:
    """What a study of films and a report labeller both have."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.params = folder / PARAMS
        self.outputs = folder / "outputs"
        self.fingerprints = self.outputs / "fingerprints"
        self.cache = folder / ".cache"
        self.checkpoints = self.cache / "checkpoints"
        self.metrics = self.outputs / "metrics.csv"
        self.headline_metrics = self.outputs / "metrics.json"

    def relative(self, path: Path) -> Path:
        """Spell a path for what may be published, which must not say where the study lies."""
        return path.relative_to(self.folder) if path.is_relative_to(self.folder) else path


class StudyPaths(Paths):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.raw = folder / RAW
        self.report_labels = folder / "data/labels"
        self.cohorts = folder / "data/cohorts"
        self.development = folder / "data/splits/development"
        self.held_out = folder / "data/splits/held_out"
        self.calibration = self.development / "calibration"
        self.overlaps = folder / "data/splits/overlaps.parquet"
        self.trainings = self.cache / "trainings"
        self.journals = self.cache / "tuning"
        self.baseline_scores = self.cache / "baselines"
        self.kept_scores = self.cache / "kept"
        self.repairs = self.cache / "repairs"
        self.pseudonym_key = folder / ".pseudonym-key"

        outputs = self.outputs
        self.validation = outputs / "validation"
        self.flow = outputs / "flow.json"
        self.data_audit = outputs / "data_audit"
        self.bundles = outputs / "bundles"
        self.predictions = outputs / "predictions"
        self.audits = outputs / "audits"
        self.subgroups = outputs / "subgroups.csv"
        self.comparisons = outputs / "comparisons.csv"
        self.plots = outputs / "plots"
        self.gallery = outputs / "gallery"
        self.pseudonyms = outputs / "pseudonyms.csv"

        # The last stage writes these on every run, so DVC does not track them.
        self.paper = outputs / "paper"
        self.verdicts = outputs / "verdicts"
        self.dossiers = outputs / "dossiers"
        # No model's name starts with an underscore.
        self.comparison = self.dossiers / "_comparison.html"
        self.worklists = outputs / "worklists"
        self.summary = outputs / "summary.md"
        self.log = outputs / "repro.log"


class LabellerPaths(Paths):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.development = folder / "data/splits/development.json"
        self.test = folder / "data/splits/test.json"
        self.prose = folder / "data/splits/prose.json"
        self.encoder = self.outputs / "encoder"
        self.pretraining = self.outputs / "pretraining.json"
        self.labeller = self.outputs / "labeller"
        self.training = self.outputs / "training.json"
