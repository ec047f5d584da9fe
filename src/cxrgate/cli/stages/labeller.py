"""The stages of pipelines/reports/dvc.yaml."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from cxrgate import layout
from cxrgate.errors import InputError

if TYPE_CHECKING:
    from cxrgate.config.labeller import LabellerConfig

labeller = typer.Typer(no_args_is_help=True)


@labeller.command()
def configure() -> None:
    """Check params.yaml, and hash the code, the sources and any encoder in a folder."""
    from cxrgate.fingerprints import fingerprint
    from cxrgate.io.files import hash_files

    study = _load_study()
    for path in study.input_files:
        if not path.is_file():
            raise InputError(
                f"{layout.PARAMS} names {path}, and there is no such file.\n"
                "Put it there, or fetch it with `dvc pull`. docs/reports.md lists the formats."
            )
    hashes = {
        "labeller": fingerprint("labeller"),
        "sources": hash_files(study.input_files),
        "encoder": hash_files(sorted(filter(Path.is_file, Path(study.encoder.model).glob("*")))),
    }
    layout.CODE_HASHES.mkdir(parents=True, exist_ok=True)
    for name, digest in hashes.items():
        (layout.CODE_HASHES / name).write_text(digest + "\n")


@labeller.command()
def split() -> None:
    """Read every source, and write the development and test reports apart."""
    from cxrgate.labeller.corpus import Corpus, Report
    from cxrgate.labeller.sources import gather
    from cxrgate.labeller.sources.table import open_reports

    study = _load_study()
    corpus, empty = gather(study)
    training, validation = corpus.in_split("train"), corpus.in_split("validation")
    test = corpus.in_split("test")
    Corpus(reports=training + validation).save(layout.DEVELOPMENT_REPORTS)
    Corpus(reports=test).save(layout.TEST_REPORTS)

    prose = [Report(text=report.text, labels={}) for report in training]
    if study.encoder.pretraining and study.encoder.pretraining.reports:
        held_out = {tuple(report.words.spellings) for report in validation + test}
        texts = open_reports(study.encoder.pretraining.reports).cells["text"]
        extra = (Report(text=text, labels={}) for text in texts)
        prose += [report for report in extra if tuple(report.words.spellings) not in held_out]
    Corpus(reports=prose).save(layout.PROSE)
    print(
        f"{len(training):,} reports to train on, {len(validation):,} to validate on and "
        f"{len(test):,} to test on. {empty:,} have no findings to read, and are left out."
    )


@labeller.command()
def pretrain() -> None:
    """Fetch the encoder, and teach it the reports' prose if params ask for that."""
    import torch

    from cxrgate.labeller.corpus import Corpus
    from cxrgate.labeller.model import pretraining
    from cxrgate.labeller.model.encoder import open_language_model
    from cxrgate.labeller.model.records import PretrainingRecord
    from cxrgate.training.loop import explaining_divergence

    study = _load_study()
    reports = [report.words for report in Corpus.load(layout.PROSE).reports]
    torch.manual_seed(study.seed)
    model, tokeniser = open_language_model(study.encoder.model, reports)
    curves = []
    if recipe := study.encoder.pretraining:
        with explaining_divergence("encoder.pretraining"):
            curves = pretraining.pretrain(model, tokeniser, reports, recipe, seed=study.seed)
    model.save_pretrained(layout.ENCODER)
    tokeniser.save_pretrained(layout.ENCODER)
    PretrainingRecord(curves=curves).save(layout.PRETRAINING)


@labeller.command()
def train() -> None:
    """Train the labeller, streaming curves to MLflow, and seal it with its thresholds."""
    from cxrgate.io.files import hash_file
    from cxrgate.labeller.corpus import Corpus
    from cxrgate.labeller.model.bundle import save_network
    from cxrgate.labeller.model.fit import fit
    from cxrgate.labeller.model.manifest import MANIFEST_FILE, LabellerManifest
    from cxrgate.labeller.model.records import LabellerRecord, PretrainingRecord
    from cxrgate.registry.labellers import run_info_of
    from cxrgate.registry.runs import LiveRun
    from cxrgate.runtime.hardware import choose_device
    from cxrgate.training.lineage import circumstances
    from cxrgate.training.loop import explaining_divergence

    study, development = _load_study(), layout.DEVELOPMENT_REPORTS
    where = circumstances(
        study.recipe, choose_device(), code="labeller", data=hash_file(development)
    )
    earlier = PretrainingRecord.load(layout.PRETRAINING).named_curves
    with LiveRun(study.name, run_info_of(study, where)) as run, explaining_divergence("recipe"):
        for point in earlier:
            run.log(point)
        fitted, thresholds = fit(study, Corpus.load(development), layout.ENCODER, run.log)
        weights = save_network(fitted.network, layout.LABELLER)
        LabellerManifest(
            network=fitted.network.config,
            labels=study.labels,
            thresholds=thresholds,
            hedged=study.hedged,
            weights_sha256=weights,
            notice=study.notice,
        ).save(layout.LABELLER / MANIFEST_FILE)
        record = LabellerRecord(
            circumstances=where,
            curves=earlier + fitted.curves,
            best_step=fitted.step,
            weights_sha256=weights,
        )
        record.save(layout.LABELLER_TRAINING)
        run.finish(record)


@labeller.command()
def evaluate() -> None:
    """Score the sealed labeller on the test reports."""
    from cxrgate.labeller.corpus import Corpus
    from cxrgate.labeller.metrics import figures as evaluation
    from cxrgate.labeller.model.bundle import Labeller, labelled_segments, read_annotated

    sealed, test = Labeller.load(layout.LABELLER), Corpus.load(layout.TEST_REPORTS).reports
    readings = read_annotated(sealed.network, test)
    figures = evaluation.evaluate(
        test,
        [labelled_segments(reading, sealed.manifest.thresholds) for reading in readings],
        sealed.manifest,
        headline=_load_study().headline,
        development=Corpus.load(layout.DEVELOPMENT_REPORTS).reports,
    )
    figures.to_csv(layout.METRICS, index=False)
    overall = evaluation.overall(figures)
    names = overall["level"] + "_" + overall["label"] + "_" + overall["metric"]
    headlines = dict(zip(names, overall["estimate"], strict=True))
    layout.HEADLINE_METRICS.write_text(json.dumps(headlines, indent=2))


@labeller.command()
def publish() -> None:
    """Register the labeller, and print its figures."""
    from cxrgate.io.tables import load_metrics
    from cxrgate.labeller.metrics.figures import FIGURES, overall
    from cxrgate.labeller.model.records import LabellerRecord
    from cxrgate.registry.connection import connect, explaining_failures
    from cxrgate.registry.labellers import publish_labeller
    from cxrgate.render.text_tables import print_table

    study, record = _load_study(), LabellerRecord.load(layout.LABELLER_TRAINING)
    with explaining_failures():
        connection = connect(study.name)
        version = publish_labeller(connection, study, record, layout.LABELLER, layout.METRICS)
    rows = [
        [
            row["level"],
            row["label"],
            row["metric"],
            "{estimate:.3f} ({ci_low:.3f}, {ci_high:.3f})".format_map(row),
        ]
        for row in overall(load_metrics(layout.METRICS, FIGURES)).to_dict("records")
    ]
    print_table(["Level", "Of", "Metric", "Estimate (95% interval)"], rows)
    print(f"The labeller is in {layout.LABELLER}, and is models:/{study.name}/{version}.")
    print(f"Each label's figures are in {layout.METRICS}.", *filter(None, [study.notice]), sep="\n")


def _load_study() -> "LabellerConfig":
    from cxrgate.config.labeller import LabellerConfig

    return LabellerConfig.load(layout.PARAMS)
