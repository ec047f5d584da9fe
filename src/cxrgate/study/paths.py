"""Where a study keeps its files. Its dvc.yaml names the same paths, so none may ever move."""

from pathlib import Path

from cxrgate.errors import InputError

PARAMS = "params.yaml"
RAW = Path("data/raw")
REPORT_LABELS_FILE = "truth.parquet"
HEAT_MAPS_FILE = "heat_maps.npy"
ORIGIN_FILE = "origin.json"


def find_study(start: Path) -> Path:
    """Give the nearest folder, from this one upwards, that has a params.yaml."""
    for folder in (start, *start.parents):
        if (folder / PARAMS).is_file():
            return folder
    raise InputError(
        f"{start} is in no study: neither it nor a folder above it has a {PARAMS}.\n"
        "Go to the study's folder, or start one with `cxrgate init`."
    )


def write_none(folder: Path, why: str) -> None:
    """Stand in for an output that a study has no use for. DVC warns of an empty one."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "none").write_text(f"{why}\n")


class Paths:
    """What a study of films and a report labeller both have."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.params = folder / PARAMS
        self.outputs = folder / "outputs"
        self.fingerprints = self.outputs / "code"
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
        self.calibration = folder / "data/splits/calibration"
        self.overlaps = folder / "data/splits/overlaps.parquet"
        self.cache = folder / ".cache"
        self.checkpoints = self.cache / "checkpoints"
        self.journals = self.cache / "tuning"
        self.baseline_scores = self.cache / "baselines"
        self.kept_scores = self.cache / "kept"
        self.pseudonym_key = folder / ".pseudonym-key"

        outputs = self.outputs
        self.networks = outputs / "networks.json"
        self.validation = outputs / "validation"
        self.packing = outputs / "packing"
        self.flow = outputs / "flow.json"
        self.data_audit = outputs / "data_audit"
        self.tuning = outputs / "tuning"
        self.training = outputs / "training"
        self.bundles = outputs / "bundles"
        self.predictions = outputs / "predictions"
        self.audits = outputs / "audits"
        self.subgroups = outputs / "subgroups.csv"
        self.comparisons = outputs / "comparisons.csv"
        self.plots = outputs / "plots"
        self.gallery = outputs / "gallery"
        self.pseudonyms = outputs / "pseudonyms.csv"
        self.gates = outputs / "gates"
        self.paper = outputs / "paper"

        # These follow from the registry too, so DVC does not track them.
        self.verdicts = outputs / "verdicts"
        self.dossiers = outputs / "dossiers"
        # No model's name starts with an underscore.
        self.comparison = self.dossiers / "_comparison.html"
        self.worklists = outputs / "worklists"
        self.summary = outputs / "summary.md"


class LabellerPaths(Paths):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.development = folder / "data/splits/development.json"
        self.test = folder / "data/splits/test.json"
        self.prose = folder / "data/splits/prose.json"
        self.checkpoints = folder / ".cache/checkpoints"
        self.encoder = self.outputs / "encoder"
        self.pretraining = self.outputs / "pretraining.json"
        self.labeller = self.outputs / "labeller"
        self.training = self.outputs / "training.json"
