"""A trained labeller, in memory and as a folder of safetensors and JSON."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Self

import safetensors.torch
from transformers import AutoConfig, AutoModel

from cxrgate.data.files import hash_file
from cxrgate.datasets.settings import HedgePolicy, lexicon_files
from cxrgate.errors import InputError
from cxrgate.labeller.corpus import REPORTS_PER_BATCH, Report, SegmentScores, labelled_segments
from cxrgate.labeller.encoder import load_tokeniser
from cxrgate.labeller.label_sets import HEDGE, REMARKS
from cxrgate.labeller.labelling import LabellerTraits, ReportReading, Statement
from cxrgate.labeller.lexicon import Judgement, Lexicon
from cxrgate.labeller.network import JointNetwork
from cxrgate.labeller.records import MANIFEST_FILE, LabellerManifest, refuse_unless_labeller
from cxrgate.labeller.rules import RuleReader
from cxrgate.labeller.words import Words
from cxrgate.models.manifest import WEIGHTS_FILE, verified_file
from cxrgate.models.network_model import save_weights
from cxrgate.runtime.hardware import choose_device


@dataclass(frozen=True)
class Labeller:
    manifest: LabellerManifest
    network: JointNetwork

    @classmethod
    def load(cls, folder: Path) -> Self:
        refuse_unless_labeller(folder)
        manifest = LabellerManifest.load(folder / MANIFEST_FILE)
        weights = verified_file(folder / WEIGHTS_FILE, manifest.weights_sha256)
        encoder = AutoModel.from_config(AutoConfig.from_pretrained(folder))
        labels, tokeniser = list(manifest.thresholds), load_tokeniser(folder)
        network = JointNetwork(encoder, tokeniser, manifest.network, labels, manifest.lexicon)
        network.load_state_dict(safetensors.torch.load_file(weights))
        return cls(manifest, network.eval().to(choose_device()))

    @property
    def traits(self) -> LabellerTraits:
        manifest = self.manifest
        notice = manifest.notice and f"The labeller's training: {manifest.notice}"
        return LabellerTraits(manifest.labels, list(manifest.thresholds), manifest.hedged, notice)

    def read(self, reports: Sequence[Words], hedged: HedgePolicy) -> list[ReportReading]:
        if not self.network.classifies:
            raise InputError("This labeller only cuts segments. Train one with `task: joint`.")
        readings = []
        for words, scores in zip(reports, self.network.read(reports), strict=True):
            gap = self._checker.gap_in(words, self._checker.read(words)) if self._checker else None
            statements = list(self._statements_in(words, scores, hedged))
            readings.append(ReportReading(statements, () if gap else self.manifest.thresholds, gap))
        return readings

    @cached_property
    def _checker(self) -> RuleReader | None:
        """The rules that tell whether a report is English and describes its film."""
        if not self.manifest.english:
            return None
        return self.network.rules or RuleReader(Lexicon.of(lexicon_files()))

    def _statements_in(
        self, words: Words, reading: SegmentScores, hedged: HedgePolicy
    ) -> Iterator[Statement]:
        thresholds, rules = self.manifest.thresholds, self.network.rules
        by_rule = rules.read(words) if rules else None
        segments = labelled_segments(reading, thresholds)
        for segment, scores in zip(segments, reading.scores.tolist(), strict=True):
            claims = by_rule.claims_in(segment.words) if by_rule else []
            for label, score in zip(thresholds, scores, strict=True):
                said = {claim.assertion for claim in claims if claim.finding == label}
                is_stated = bool(said & {"present", "uncertain"})
                assertion: Judgement
                if said & {"unclear", "indirect"} and not is_stated and label not in REMARKS:
                    assertion = "unclear" if "unclear" in said else "indirect"
                elif label in segment.labels:
                    is_hedged = HEDGE in segment.labels or words.is_hedged(segment.words)
                    # The rules know which of a segment's findings a hedge covers.
                    if is_stated:
                        is_hedged = "present" not in said
                    assertion = "uncertain" if is_hedged and label not in REMARKS else "present"
                elif "uncertain" in said and hedged == "unknown" and label not in REMARKS:
                    assertion = "uncertain"
                elif said:
                    assertion = "resolved" if "resolved" in said else "absent"
                else:
                    continue
                yield Statement(label, segment.words, assertion, round(score, 3))


def save_network(network: JointNetwork, folder: Path) -> str:
    """Write all of a bundle but its manifest, and give the weights' hash."""
    save_weights(network, folder / WEIGHTS_FILE)
    network.encoder.config.save_pretrained(folder)
    network.windower.tokeniser.save_pretrained(folder)
    return hash_file(folder / WEIGHTS_FILE)


def read_annotated(network: JointNetwork, reports: Iterable[Report]) -> Iterator[SegmentScores]:
    """Score annotated reports. A network that cuts no segments is given the annotated ones."""
    for batch in batched(reports, REPORTS_PER_BATCH):
        true = [
            [segment.words for segment in report.segments] or network.cut_by_rule(report.words)
            for report in batch
        ]
        yield from network.read([report.words for report in batch], None if network.cuts else true)
