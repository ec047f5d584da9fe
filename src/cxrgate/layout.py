"""Where a study keeps its files, relative to its dvc.yaml. That file names the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
RAW = Path("data/raw")
COHORTS = Path("data/cohorts")
DEVELOPMENT = Path("data/splits/development")
HELD_OUT = Path("data/splits/held_out")
PIXEL_CACHE = Path(".cache")

OUTPUTS = Path("outputs")
CODE_HASHES = OUTPUTS / "code"
NETWORKS = OUTPUTS / "networks.json"
VALIDATION_REPORTS = OUTPUTS / "validation"
PACKING_REPORTS = OUTPUTS / "packing"
TUNING = OUTPUTS / "tuning"
TRAINING = OUTPUTS / "training"
BUNDLES = OUTPUTS / "bundles"
PREDICTIONS = OUTPUTS / "predictions"
HEAT_MAPS_FILE = "heat_maps.npy"
METRICS = OUTPUTS / "metrics.csv"
COMPARISONS = OUTPUTS / "comparisons.csv"
HEADLINE_METRICS = OUTPUTS / "metrics.json"
PLOTS = OUTPUTS / "plots"
GALLERY = OUTPUTS / "gallery"
VERDICTS = OUTPUTS / "verdicts"
SUMMARY = OUTPUTS / "summary.md"
