"""Bring a bundle's manifest, and a model's settings, from an earlier release up to date.

Each step takes the JSON of one version and returns that of the next. No file is rewritten, since
the ledger cites a bundle by its hash.
"""

from collections.abc import MutableMapping
from copy import deepcopy
from typing import Any

type Json = dict[str, Any]

# Earlier releases accepted the detector's settings on the classifier, and ignored them.
DETECTOR_KEYS = (
    *("engine", "pyramid_channels", "pyramid_layers", "proposals", "sampled_regions"),
    *("head_width", "sampled_anchors", "anchor_iou", "anchors", "film_context"),
)
DETECTOR_RECIPE_KEYS = ("fit_anchors", "freeze_stem", "image_label_weight")
RENAMED_IN_3 = {
    "network": "settings",
    "ready_made": "settings",
    "validation_auc_in_strangers_surrounds": "validation_auc_with_swapped_surrounds",
}
TRAINING_KEYS = {
    "recipe": "recipe",
    "pretrained": "pretrained",
    "pretrained_on": "pretrained_on",
    "seed": "seed",
    "training_cohorts": "cohorts",
}


def migrate_manifest(manifest: Any) -> Any:
    """Return a manifest in version 3. What is not an earlier version is returned as it is."""
    if not isinstance(manifest, dict):
        return manifest
    if manifest.get("format_version") == 1 and "ready_made" in manifest:
        return _renamed_for_3(manifest)
    if manifest.get("format_version") == 1:
        manifest = _trained_1_to_2(manifest)
    if manifest.get("format_version") == 2:
        manifest = _trained_2_to_3(manifest)
    if manifest.get("format_version") == 3 and isinstance(manifest.get("training"), dict):
        _drop_consistency((manifest := deepcopy(manifest))["training"])
    return manifest


def migrate_model_entry(entry: Any) -> Any:
    """Return a copy of the settings in a training record, without the keys that have gone."""
    if isinstance(entry, dict):
        drop_retired_model_keys(entry := deepcopy(entry))
    return entry


def drop_retired_model_keys(entry: MutableMapping[str, Any]) -> list[str]:
    """Remove the keys that a model's entry in params.yaml can no longer have, and name them.

    The entry is changed in place, so that YAML's comments stay.

    >>> entry = {"architecture": "chexnet", "proposals": 16, "recipe": {"freeze_stem": False}}
    >>> drop_retired_model_keys(entry), entry
    (['proposals', 'recipe.freeze_stem'], {'architecture': 'chexnet', 'recipe': {}})
    """
    dropped = _drop_consistency(entry)
    if entry.get("architecture") == "chexnet":
        dropped += _drop(entry, DETECTOR_KEYS)
        dropped += [f"recipe.{key}" for key in _drop(entry.get("recipe"), DETECTOR_RECIPE_KEYS)]
    return dropped


def _drop_consistency(entry: MutableMapping[str, Any]) -> list[str]:
    """It weighed a loss of the earlier repair, whose models read films as they are."""
    recipe = entry.get("recipe")
    repair = recipe.get("repair") if isinstance(recipe, MutableMapping) else None
    return [f"recipe.repair.{key}" for key in _drop(repair, ("consistency",))]


def _drop(settings: object, keys: tuple[str, ...]) -> list[str]:
    if not isinstance(settings, MutableMapping):
        return []
    present = [key for key in keys if key in settings]
    for key in present:
        del settings[key]
    return present


def _trained_1_to_2(manifest: Json) -> Json:
    """Version 1 holds the detector's settings, whichever its architecture."""
    manifest = deepcopy(manifest)
    network = manifest.get("network")
    if isinstance(network, dict) and network.get("architecture") == "chexnet":
        _drop(network, DETECTOR_KEYS)
        _drop(manifest.get("recipe"), DETECTOR_RECIPE_KEYS)
    return manifest | {"format_version": 2}


def _trained_2_to_3(manifest: Json) -> Json:
    """Version 3 serves imported models too, so the facts of training have their own section."""
    network = manifest.get("network")
    rest = {key: value for key, value in manifest.items() if key not in TRAINING_KEYS}
    return _renamed_for_3(rest) | {
        "size": network.get("size") if isinstance(network, dict) else None,
        "training": {new: manifest[old] for old, new in TRAINING_KEYS.items() if old in manifest},
    }


def _renamed_for_3(manifest: Json) -> Json:
    renamed = {RENAMED_IN_3.get(key, key): value for key, value in manifest.items()}
    return renamed | {"format_version": 3}
