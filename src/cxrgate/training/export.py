"""Export trained weights as a bundle, with thresholds fixed before any test film is seen."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import torch

from cxrgate.data.cohort import Cohort
from cxrgate.datasets.pixels import ImageDataset, WithSwappedSurrounds
from cxrgate.imaging.guard import FilmGuard
from cxrgate.metrics.thresholds import mean_figures, youden_thresholds
from cxrgate.models.architecture import HeatMaps
from cxrgate.models.backbones import with_backbone_definition
from cxrgate.models.manifest import MANIFEST_FILE, WEIGHTS_FILE, Manifest, TrainingSummary
from cxrgate.models.network_model import NetworkModel, load_network
from cxrgate.models.predict import predict_dataset
from cxrgate.training.records import RECORD_FILE, TrainingRecord


def export_bundle(
    trained: Path,
    development: ImageDataset,
    bundle: Path,
    *,
    merged: Sequence[str],
    notice: str | None,
    device: torch.device,
    study: Path,
) -> None:
    """Write a bundle, with a threshold for each trained finding and each of the `merged` ones."""
    record = TrainingRecord.load(trained / RECORD_FILE)
    config, findings = record.lineage.config, record.lineage.findings
    architecture = with_backbone_definition(config.network, study)
    network = load_network(architecture, len(findings), trained / WEIGHTS_FILE).to(device)
    validation = development.in_splits("validation")
    model = NetworkModel(network, findings, localise=False)
    predictions, swapped = (
        predict_dataset(model, films).predictions
        for films in (validation, WithSwappedSurrounds.of(validation))
    )
    auc, swapped_auc = (
        mean_figures(validation.cohort, scored, findings)["auc"]
        for scored in (predictions, swapped)
    )
    tuned = architecture.tuned_on(
        validation.cohort, findings, partial(_heat_maps, model, validation)
    )
    Manifest(
        settings=tuned,
        size=tuned.size,
        findings=findings,
        thresholds=youden_thresholds(validation.cohort, predictions, [*findings, *merged]),
        validation_auc=auc,
        validation_auc_with_swapped_surrounds=swapped_auc,
        weights_sha256=record.weights_sha256,
        training=TrainingSummary(
            recipe=config.recipe,
            pretrained=config.pretrained,
            pretrained_on=config.pretrained_on,
            seed=record.lineage.seed,
            cohorts=sorted(development.cohort.images["cohort"].unique()),
        ),
        development_sha256=record.lineage.development_sha256,
        notice=notice,
        guard=FilmGuard.fit(len(development), lambda row: development.pixels([row])[0]),
    ).save(bundle / MANIFEST_FILE)
    shutil.copyfile(trained / WEIGHTS_FILE, bundle / WEIGHTS_FILE)


def _heat_maps(model: NetworkModel, films: ImageDataset, among: Cohort) -> HeatMaps:
    output = predict_dataset(replace(model, localise=True), replace(films, cohort=among))
    return cast(HeatMaps, output.heat_maps)
