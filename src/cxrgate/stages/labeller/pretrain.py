"""Fetch the encoder, and teach it the reports' prose if params ask for that."""

import torch

from cxrgate.labeller.corpus import Corpus
from cxrgate.labeller.model.encoder import open_language_model
from cxrgate.labeller.model.pretraining import pretrain
from cxrgate.labeller.model.records import PretrainingRecord
from cxrgate.study.labeller import LabellerStudy
from cxrgate.training.loop import explaining_divergence


def run(study: LabellerStudy) -> None:
    encoder, seed = study.config.encoder, study.config.seed
    reports = [report.words for report in Corpus.load(study.paths.prose).reports]
    torch.manual_seed(seed)
    model, tokeniser = open_language_model(encoder.model_within(study.folder), reports)
    curves = []
    if encoder.pretraining:
        with explaining_divergence("encoder.pretraining"):
            curves = pretrain(model, tokeniser, reports, encoder.pretraining, seed=seed)
    model.save_pretrained(study.paths.encoder)
    tokeniser.save_pretrained(study.paths.encoder)
    PretrainingRecord(curves=curves).save(study.paths.pretraining)
