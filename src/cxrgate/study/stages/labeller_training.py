"""The stages that train a report labeller."""

import torch

from cxrgate.data.files import hash_file, hash_files
from cxrgate.labeller import encoder as encoders
from cxrgate.labeller.bundle import save_network
from cxrgate.labeller.corpus import Corpus
from cxrgate.labeller.encoder import open_language_model
from cxrgate.labeller.fit import RuleStart, checkpoint_of, fit, is_english
from cxrgate.labeller.lexicon import Lexicon
from cxrgate.labeller.records import (
    MANIFEST_FILE,
    LabellerManifest,
    LabellerRecord,
    PretrainingRecord,
    settings_of,
)
from cxrgate.registry.labellers import run_info_of
from cxrgate.registry.runs import LiveRun
from cxrgate.runtime.hardware import choose_device
from cxrgate.study.fingerprints import LabellerPretraining, LabellerTraining, fingerprint
from cxrgate.study.loading import LabellerFolder
from cxrgate.training.environment import describe_environment
from cxrgate.training.loop import explaining_divergence


def pretrain(study: LabellerFolder) -> None:
    """Fetch the encoder, and teach it the reports' prose if params ask for that."""
    encoder, seed = study.config.encoder, study.config.seed
    reports = [report.words for report in Corpus.load(study.paths.prose).reports]
    torch.manual_seed(seed)
    model, tokeniser = open_language_model(encoder.model_within(study.folder), reports)
    inputs = (
        fingerprint(study, LabellerPretraining.of(study.config)).text,
        hash_file(study.paths.prose),
    )
    curves, checkpoint = [], checkpoint_of(study.paths.checkpoints, "pretraining", *inputs)
    if encoder.pretraining:
        with explaining_divergence("encoder.pretraining"):
            curves = encoders.pretrain(
                model, tokeniser, reports, encoder.pretraining, seed=seed, checkpoint=checkpoint
            )
    model.save_pretrained(study.paths.encoder)
    tokeniser.save_pretrained(study.paths.encoder)
    PretrainingRecord(curves=curves).save(study.paths.pretraining)
    checkpoint.discard()


def train(study: LabellerFolder) -> None:
    """Train the labeller, or resume doing so, and export it with its thresholds."""
    paths, settings, notice = study.paths, study.config.training, study.config.notice
    own, data = fingerprint(study, LabellerTraining.of(study.config)), hash_file(paths.development)
    where = describe_environment(
        settings.recipe, choose_device(), study.folder, code=own.code, data=data
    )
    inputs = own.text, data, hash_files([paths.prose, *sorted(paths.encoder.iterdir())])
    first, last = (
        checkpoint_of(paths.checkpoints, name, *inputs) for name in ("rules", "labeller")
    )
    start = None
    if settings.rules:
        lexicon = Lexicon.of(settings.rules.lexicon_files(study.folder))
        start = RuleStart(lexicon, Corpus.load(paths.prose).reports, first)
    earlier = PretrainingRecord.load(paths.pretraining).named_curves
    info = run_info_of(settings_of(study.config), where, notice)
    with LiveRun(study.config.name, study.folder, info) as live, explaining_divergence("recipe"):
        for point in earlier:
            live.log(point)
        corpus = Corpus.load(paths.development)
        fitted, thresholds = fit(
            settings, corpus, paths.encoder, live.log, start=start, checkpoint=last
        )
        weights = save_network(fitted.network, paths.labeller)
        LabellerManifest(
            network=fitted.network.config,
            labels=settings.labels,
            thresholds=thresholds,
            hedged=study.config.hedged,
            weights_sha256=weights,
            notice=notice,
            lexicon=start.lexicon if start else None,
            english=is_english(corpus),
        ).save(paths.labeller / MANIFEST_FILE)
        record = LabellerRecord(
            circumstances=where,
            curves=earlier + fitted.curves,
            best_step=fitted.step,
            weights_sha256=weights,
        )
        record.save(paths.training)
        live.finish(record)
    first.discard()
    last.discard()
