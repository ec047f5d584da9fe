"""Studies of releases 0.1 and 0.2: how to tell one, its retired settings, and the hashes it cites.

Their graph had a stage for each step. They cited a cohort by the bytes of its Parquet files.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from cxrgate.migrations.bundle import drop_retired_model_keys
from cxrgate.migrations.cohort import parquet_hash
from cxrgate.migrations.verdict import basis_without_defaults

UPGRADE = (
    "This study has the stage graph of an earlier release.\n"
    "Run `cxrgate upgrade` in its folder. That keeps its trained models and its champion."
)
FORMER_IDS = "former-ids.json"
"""Maps the hashes that earlier bundles cite to the ids of the same cohorts. It belongs in git."""
CALIBRATION = "data/splits/calibration"
TRAINING = "outputs/training"
RETIRED_OUTPUTS = (
    *("outputs/code", "outputs/gates", "outputs/networks.json", "outputs/packing"),
    *("outputs/tuning", TRAINING, CALIBRATION),
)
PLACEHOLDERS = (
    *("data/labels/*/none", "outputs/data_audit/none", "outputs/paper/none"),
    "outputs/predictions/*/internal/none",
)
RETIRED_GATE_KEY = "shortcut_auc_ceiling"
# The second release left these out of a verdict's hash unless they showed something.
LATER_FACTS = ("splits", "external", "same_hospital", "without_hospital", "set_aside")


def needs_upgrade(study: Path) -> bool:
    """Tell an earlier study by its graph or, where git has brought a new one, by its lock file."""
    return any(is_earlier_graph(study / name) for name in ("dvc.yaml", "dvc.lock"))


def is_earlier_graph(path: Path) -> bool:
    return path.is_file() and bool(re.search(rb" outputs/code\s", path.read_bytes()))


def drop_retired_keys(params: MutableMapping[str, Any]) -> list[str]:
    """Remove the settings that no longer exist, in place, and return their names."""
    gates, models, dropped = params.get("gates"), params.get("models"), []
    if isinstance(gates, MutableMapping) and RETIRED_GATE_KEY in gates:
        del gates[RETIRED_GATE_KEY]
        dropped.append(f"gates.{RETIRED_GATE_KEY}")
    for name, entry in models.items() if isinstance(models, Mapping) else ():
        if isinstance(entry, MutableMapping):
            dropped += [f"models.{name}.{key}" for key in drop_retired_model_keys(entry)]
    return dropped


def former_ids(study: Path) -> dict[str, str]:
    path = study / FORMER_IDS
    return json.loads(path.read_bytes()) if path.is_file() else {}


def is_former_id(cited: str, study: Path, folder: Path, cohort_id: str) -> bool:
    """Tell whether an earlier release cited the cohort that is now in `folder` by this hash."""
    return former_ids(study).get(cited) == cohort_id or cited == parquet_hash(folder)


def with_former_ids(study: Path, ids: Mapping[Path, str]) -> str:
    """Give the text of `FORMER_IDS`, with the cohorts in these folders added."""
    added = {parquet_hash(folder): cohort_id for folder, cohort_id in ids.items()}
    return json.dumps(former_ids(study) | added, indent=2) + "\n"


def basis_of(study: Path, bundle: str, cohorts: Iterable[str], policy: Mapping[str, Any]) -> str:
    """Give the basis that an earlier release would give a verdict, on the study as it is now."""
    splits = study / "data/splits"
    subject = {
        "bundle": bundle,
        "development": parquet_hash(splits / "development"),
        "flow": _hash_flow(study / "outputs/flow.json"),
        **{f"cohort.{name}": parquet_hash(splits / "held_out" / name) for name in cohorts},
    }
    ceiling = YAML(typ="safe").load(study / "params.yaml")["gates"].get(RETIRED_GATE_KEY)
    retired = {} if ceiling is None else {RETIRED_GATE_KEY: float(ceiling)}
    return basis_without_defaults(subject, {**policy, **retired})


def _hash_flow(path: Path) -> str:
    flow = json.loads(path.read_bytes())
    for exposure in flow["external"].values():
        in_test = exposure.get("splits", {}).get("test", {})
        found = (exposure.get(key) for key in ("external", "same_hospital", "set_aside"))
        if not (any(in_test.values()) or any(found)):
            for key in LATER_FACTS:
                exposure.pop(key, None)
    text = json.dumps(flow, indent=2, ensure_ascii=False) + "\n"
    return hashlib.sha256(text.encode()).hexdigest()
