"""The stages that need torch: from a recipe to a bundle and its predictions."""

import json
from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.cli.stages.context import load_development, load_films, load_study
from cxrgate.cli.stages.launch import Launched, among_ranks, take_device

if TYPE_CHECKING:
    from cxrgate.inference.predict import Output


def preflight() -> None:
    """Build and run every network once, so that no bad backbone waits behind a long training."""
    from cxrgate.models.build import try_network

    study = load_study()
    networks = {}
    for name, config in study.models.items():
        parameters = try_network(config, len(study.findings_of(name)), origin=f"models.{name}")
        print(f"{name}: {config.architecture} on {config.backbone}, {parameters:,} parameters")
        networks[name] = config.model_dump(exclude={"recipe", "tuning"})
    layout.NETWORKS.write_text(json.dumps(networks, indent=2) + "\n")


def tune(model: str, launched: Launched = False) -> None:
    """Search one model's settings. Any number of processes may run this at once."""
    from cxrgate.training.records import TuningRecord

    study, path = load_study(), layout.TUNING / f"{model}.json"
    if (tuning := study.models[model].tuning) is None or not tuning.trials:
        TuningRecord(trials=[]).save(path)
        return
    device = take_device(study.compute, launched=launched)

    from cxrgate.training.lineage import trace_lineage
    from cxrgate.training.loop import Run
    from cxrgate.training.trials import open_storage
    from cxrgate.training.tuning import open_study, tune

    development = load_development(study, model)
    lineage = trace_lineage(study, model, TuningRecord(trials=[]), development.cohort, device)
    name = f"{study.name}-{model}-{lineage.key[:16]}"
    trials = open_study(open_storage(layout.JOURNALS / f"{name}.journal"), name)
    record = tune(
        trials, lineage.config, development, lineage.findings, study.seed, Run(model, device)
    )
    record.save(path)
    if record.winner:
        print(f"Trial {record.winner.number} wins, and its settings replace the recipe's.")


def train(model: str, launched: Launched = False) -> None:
    """Train one model with its tuned recipe, streaming curves to MLflow, or resume doing so."""
    study = load_study()
    with among_ranks(study.compute, launched=launched) as device:
        from cxrgate.io.files import hash_file
        from cxrgate.models.bundle import save_weights
        from cxrgate.models.manifest import WEIGHTS_FILE
        from cxrgate.registry.runs import LiveRun, RunInfo
        from cxrgate.runtime import ranks
        from cxrgate.training.batches import check_shareable
        from cxrgate.training.checkpoints import Checkpoint
        from cxrgate.training.fit import fit
        from cxrgate.training.lineage import trace_lineage
        from cxrgate.training.loop import Run, explaining_divergence
        from cxrgate.training.records import RECORD_FILE, TrainingRecord, TuningRecord

        check_shareable(study.models, ranks.count())
        development, folder = load_development(study, model), layout.TRAINING / model
        tuning = TuningRecord.load(layout.TUNING / f"{model}.json")
        lineage = trace_lineage(study, model, tuning, development.cohort, device)
        seconds = 60 * study.compute.checkpoint_minutes
        checkpoint = Checkpoint(layout.CHECKPOINTS / f"{model}.pt", lineage.key, seconds)
        heading = None
        if ranks.is_first():
            heading = RunInfo.of(model, lineage, study.notice)
            print(f"{model}: training on {lineage.hardware}", flush=True)

        with LiveRun(study.name, heading) as live, explaining_divergence(f"models.{model}"):
            run = Run(model, device, live.log, checkpoint)
            fitted = fit(lineage.config, development, lineage.findings, study.seed, run)
            if ranks.is_first():
                save_weights(fitted.network, folder / WEIGHTS_FILE)
                record = TrainingRecord(
                    lineage=lineage,
                    curves=fitted.curves,
                    best_step=fitted.step,
                    weights_sha256=hash_file(folder / WEIGHTS_FILE),
                )
                record.save(folder / RECORD_FILE)
                live.finish(record)
                checkpoint.discard()


def seal(model: str) -> None:
    """Fix one model's thresholds on validation data, and write its bundle."""
    from cxrgate.runtime.hardware import choose_device
    from cxrgate.training.seal import seal_bundle

    study = load_study()
    seal_bundle(
        layout.TRAINING / model,
        load_development(study, model),
        layout.BUNDLES / model,
        merged=study.merged_findings,
        notice=study.notice,
        device=choose_device(study.compute.device),
    )


def predict(model: str, launched: Launched = False) -> None:
    """Run one sealed model over every held-out cohort."""
    study = load_study()
    with among_ranks(study.compute, launched=launched) as device:
        from cxrgate.inference.predict import predict
        from cxrgate.io.tables import Cohort
        from cxrgate.models.bundle import Bundle
        from cxrgate.runtime import ranks

        bundle = Bundle.load(layout.BUNDLES / model)
        network, size = bundle.network.to(device), bundle.manifest.network.size
        for cohort in study.test_cohorts:
            films = load_films(study, Cohort.load(layout.HELD_OUT / cohort), size)
            output = predict(network, films, bundle.manifest.findings, localise=True)
            if ranks.is_first():
                _save_output(output, model, cohort)
                print(f"{cohort}: scored {len(films):,} films")


def _save_output(output: "Output", model: str, cohort: str) -> None:
    import numpy as np

    from cxrgate.io.tables import Cohort, Origin
    from cxrgate.models.manifest import bundle_hash

    folder = layout.PREDICTIONS / model / cohort
    output.predictions.save(folder)
    cohort_hash = Cohort.content_hash(layout.HELD_OUT / cohort)
    origin = Origin.of(folder, bundle=bundle_hash(layout.BUNDLES / model), cohort=cohort_hash)
    origin.save(folder / layout.ORIGIN_FILE)
    if output.heat_maps is not None:
        np.save(folder / layout.HEAT_MAPS_FILE, output.heat_maps)
