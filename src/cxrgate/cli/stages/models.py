"""The stages that need torch: from a recipe to a bundle and its predictions."""

import json

from cxrgate import layout
from cxrgate.cli.stages.context import load_development, load_films, load_study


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


def tune(model: str) -> None:
    """Search one model's settings."""
    from cxrgate.training import tuning
    from cxrgate.training.anchors import with_fitted_anchors

    study = load_study()
    development = load_development(study, model)
    findings = study.findings_of(model)
    config = with_fitted_anchors(study.models[model], development.cohort, findings)
    record = tuning.tune(config, development, findings, seed=study.seed, title=model)
    record.save(layout.TUNING / f"{model}.json")
    if record.winner:
        print(f"Trial {record.winner.number} wins, and its settings replace the recipe's.")


def train(model: str) -> None:
    """Train one model with its tuned recipe, streaming curves to MLflow."""
    from cxrgate.files import hash_file
    from cxrgate.models.bundle import save_weights
    from cxrgate.models.manifest import WEIGHTS_FILE
    from cxrgate.registry.runs import Heading, LiveRun
    from cxrgate.training.fit import fit
    from cxrgate.training.lineage import trace_lineage
    from cxrgate.training.loop import explaining_divergence
    from cxrgate.training.records import RECORD_FILE, TrainingRecord, TuningRecord

    study = load_study()
    development = load_development(study, model)
    tuning = TuningRecord.load(layout.TUNING / f"{model}.json")
    lineage = trace_lineage(study, model, tuning, development.cohort)
    folder = layout.TRAINING / model

    heading = Heading.of(model, lineage, study.notice)
    with LiveRun(study.name, heading) as run, explaining_divergence(f"models.{model}"):
        fitted = fit(
            lineage.config,
            development,
            lineage.findings,
            seed=study.seed,
            title=model,
            report=run.log,
        )
        save_weights(fitted.network, folder / WEIGHTS_FILE)
        record = TrainingRecord(
            lineage=lineage,
            curves=fitted.curves,
            best_step=fitted.step,
            weights_sha256=hash_file(folder / WEIGHTS_FILE),
        )
        record.save(folder / RECORD_FILE)
        run.finish(record)


def seal(model: str) -> None:
    """Fix one model's thresholds on validation data, and write its bundle."""
    from cxrgate.training.seal import seal_bundle

    study = load_study()
    development = load_development(study, model)
    trained, bundle = layout.TRAINING / model, layout.BUNDLES / model
    seal_bundle(trained, development, bundle, merged=study.merged_findings, notice=study.notice)


def predict(model: str) -> None:
    """Run one sealed model over every held-out cohort."""
    import numpy as np

    from cxrgate.inference import predict as inference
    from cxrgate.models.bundle import Bundle
    from cxrgate.models.manifest import bundle_hash
    from cxrgate.tables import Cohort, Origin

    study = load_study()
    bundle = Bundle.load(layout.BUNDLES / model)
    network = bundle.network.to(inference.best_device())
    for cohort in study.test_cohorts:
        films = load_films(study, Cohort.load(layout.HELD_OUT / cohort), study.models[model].size)
        output = inference.predict(network, films, bundle.manifest.findings, localise=True)
        folder = layout.PREDICTIONS / model / cohort
        output.predictions.save(folder)
        cohort_hash = Cohort.content_hash(layout.HELD_OUT / cohort)
        origin = Origin.of(folder, bundle=bundle_hash(layout.BUNDLES / model), cohort=cohort_hash)
        origin.save(folder / layout.ORIGIN_FILE)
        if output.heat_maps is not None:
            np.save(folder / layout.HEAT_MAPS_FILE, output.heat_maps)
        print(f"{cohort}: scored {len(films):,} films")
