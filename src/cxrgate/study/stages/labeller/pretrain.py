"""Fetch the encoder, and teach it the reports' prose if params ask for that."""

import torch

from cxrgate.data.files import hash_file
from cxrgate.labeller.corpus import Corpus
from cxrgate.labeller.encoder import open_language_model, pretrain
from cxrgate.labeller.fit import checkpoint_of
from cxrgate.labeller.records import PretrainingRecord
from cxrgate.study.fingerprints import fingerprint
from cxrgate.study.labeller import LabellerStudy
from cxrgate.training.loop import explaining_divergence


def run(study: LabellerStudy) -> None:
    encoder, seed = study.config.encoder, study.config.seed
    reports = [report.words for report in Corpus.load(study.paths.prose).reports]
    torch.manual_seed(seed)
    model, tokeniser = open_language_model(encoder.model_within(study.folder), reports)
    inputs = fingerprint(study, __name__).text, hash_file(study.paths.prose)
    curves, checkpoint = [], checkpoint_of(study.paths.checkpoints, "pretraining", *inputs)
    if encoder.pretraining:
        with explaining_divergence("encoder.pretraining"):
            curves = pretrain(
                model, tokeniser, reports, encoder.pretraining, seed=seed, checkpoint=checkpoint
            )
    model.save_pretrained(study.paths.encoder)
    tokeniser.save_pretrained(study.paths.encoder)
    PretrainingRecord(curves=curves).save(study.paths.pretraining)
    checkpoint.discard()
