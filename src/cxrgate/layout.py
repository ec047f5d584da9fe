"""Where a study keeps its files, relative to its dvc.yaml. That file names the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
RAW = Path("data/raw")
REPORT_LABELS = Path("data/labels")
REPORT_LABELS_FILE = "truth.parquet"
COHORTS = Path("data/cohorts")
DEVELOPMENT = Path("data/splits/development")
HELD_OUT = Path("data/splits/held_out")
OVERLAPS = Path("data/splits/overlaps.parquet")
CACHE = Path(".cache")
CHECKPOINTS = CACHE / "checkpoints"
JOURNALS = CACHE / "tuning"
LEDGER = Path("ledger")
PSEUDONYM_KEY = Path(".pseudonym-key")

OUTPUTS = Path("outputs")
CODE_HASHES = OUTPUTS / "code"
NETWORKS = OUTPUTS / "networks.json"
VALIDATION_REPORTS = OUTPUTS / "validation"
PACKING_REPORTS = OUTPUTS / "packing"
FLOW = OUTPUTS / "flow.json"
TUNING = OUTPUTS / "tuning"
TRAINING = OUTPUTS / "training"
BUNDLES = OUTPUTS / "bundles"
PREDICTIONS = OUTPUTS / "predictions"
HEAT_MAPS_FILE = "heat_maps.npy"
ORIGIN_FILE = "origin.json"
AUDITS = OUTPUTS / "audits"
METRICS = OUTPUTS / "metrics.csv"
SUBGROUPS = OUTPUTS / "subgroups.csv"
COMPARISONS = OUTPUTS / "comparisons.csv"
HEADLINE_METRICS = OUTPUTS / "metrics.json"
PLOTS = OUTPUTS / "plots"
GALLERY = OUTPUTS / "gallery"
PSEUDONYMS = OUTPUTS / "pseudonyms.csv"
GATES = OUTPUTS / "gates"
PAPER = OUTPUTS / "paper"

# These follow from the registry too, so DVC does not track them.
VERDICTS = OUTPUTS / "verdicts"
DOSSIERS = OUTPUTS / "dossiers"
SUMMARY = OUTPUTS / "summary.md"

# In a report labeller's folder.
DEVELOPMENT_REPORTS = Path("data/splits/development.json")
TEST_REPORTS = Path("data/splits/test.json")
PROSE = Path("data/splits/prose.json")
ENCODER = OUTPUTS / "encoder"
PRETRAINING = OUTPUTS / "pretraining.json"
LABELLER = OUTPUTS / "labeller"
LABELLER_TRAINING = OUTPUTS / "training.json"
