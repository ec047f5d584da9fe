"""The joint model: an encoder, a BiLSTM that cuts segments, and a head that labels each."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from cxrgate.labeller.config import JointNetworkConfig
from cxrgate.labeller.corpus import SegmentScores
from cxrgate.labeller.encoder import Window, Windower, like_lengths, padded_length
from cxrgate.labeller.lexicon import ASSERTIONS, Assertion, Lexicon
from cxrgate.labeller.rules import Claim, RuleReader
from cxrgate.labeller.words import Words
from cxrgate.models.losses import masked_cross_entropy

# Added to a label's first logit of -4, these make an untrained network agree with the rules.
FIRST_TRUST: dict[Assertion, float] = {"present": 7, "absent": 0, "uncertain": 4, "resolved": 0}
HIDDEN, HIDDEN_TRUST, HIDDEN_SHARE = len(ASSERTIONS), 2.0, 0.25
# Adam moves a weight by about its learning rate a step, and a logit has several units to go.
TRUST_SCALE = 10

OUTSIDE, BEGINS, INSIDE = range(3)
UNTAGGED = nn.CrossEntropyLoss().ignore_index
INITIAL_LOGIT = -4.0
# In bfloat16 a CPU compiles a kernel for each new shape, which can take longer than the work.
LENGTH_MULTIPLE_IN_TRAINING = 8


class PlacedClaim(NamedTuple):
    segment: int
    label: int
    words: range
    assertion: Assertion


class SharedAssertion(nn.Module):
    """Compute what the lexicon's mentions add to each label's logit.

    That is a learned weight for the rules' assertion, plus a reading of the mention in its context.
    All findings share that reading, so a rare one gains from the denials of the common
    ones. Training hides some of the rules' assertions, or there would be nothing to learn.
    """

    def __init__(self, width: int, hidden: int, labels: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, 1))
        first = torch.tensor([*(FIRST_TRUST[assertion] for assertion in ASSERTIONS), HIDDEN_TRUST])
        self.trust = nn.Parameter(first.repeat(labels, 1) / TRUST_SCALE)

    def forward(self, vectors: Tensor, claims: Sequence[PlacedClaim], segments: int) -> Tensor:
        """Give (segments, labels): the strongest mention's weight, or 0 where there is none."""
        count = len(self.trust)
        added = vectors.new_zeros(segments * count)
        if claims:
            rows = [
                (claim.segment, claim.label, ASSERTIONS.index(claim.assertion)) for claim in claims
            ]
            segment, label, assertion = torch.tensor(rows, device=vectors.device).T
            if self.training:
                is_hidden = torch.rand(len(claims), device=vectors.device) < HIDDEN_SHARE
                assertion = assertion.masked_fill(is_hidden, HIDDEN)
            mentions = [
                vectors[claim.words.start : claim.words.stop].mean(dim=0) for claim in claims
            ]
            weights = self.weigh(torch.stack(mentions))[:, 0]
            weights = weights + TRUST_SCALE * self.trust[label, assertion]
            places = segment * count + label
            added = added.scatter_reduce(0, places, weights, "amax", include_self=False)
        return added.view(segments, count)


class ReportExample:
    """One training report. It is no dataclass, so that Lightning doesn't search it for tensors."""

    def __init__(
        self, words: Words, segments: list[range], labels: Tensor, *, teaches_cuts: bool
    ) -> None:
        self.words, self.segments, self.teaches_cuts = words, segments, teaches_cuts
        # (segments, labels) if the segments are annotated spans, else (labels,). NaN is unknown.
        self.labels = labels

    def tags(self) -> Tensor:
        # Where only some labels were looked for, unmarked words may be segments all the same.
        tags = torch.full([len(self.words)], UNTAGGED if self.labels.isnan().any() else OUTSIDE)
        for segment in self.segments:
            tags[segment.start : segment.stop] = INSIDE
            tags[segment.start] = BEGINS
        return tags


class JointNetwork(nn.Module):
    """With `config.task` "classification" it has no BiLSTM, and reads clauses cut by rule.

    With a lexicon, it starts from the rules' labels, and learns where to depart from them.
    """

    def __init__(
        self,
        encoder: Any,
        tokeniser: Any,
        config: JointNetworkConfig,
        labels: Sequence[str],
        lexicon: Lexicon | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.config = encoder, config
        self.columns = {label: column for column, label in enumerate(labels)}
        self.rules = RuleReader(lexicon) if lexicon else None
        self.windower = Windower(tokeniser, config)
        width, hidden = encoder.config.hidden_size, config.hidden_size
        if self.cuts:
            self.lstm = nn.LSTM(width, hidden // 2, bidirectional=True)
            self.tag = nn.Linear(hidden, 3)
        if self.classifies:
            self.describe = nn.Sequential(nn.Linear(width, hidden), nn.GELU())
            self.classify = nn.Linear(hidden, len(labels))
            nn.init.constant_(self.classify.bias, INITIAL_LOGIT)
            if self.rules:
                self.assertion = SharedAssertion(width, hidden, len(labels))

    @property
    def cuts(self) -> bool:
        return self.config.task != "classification"

    @property
    def classifies(self) -> bool:
        return self.config.task != "segmentation"

    def cut_by_rule(self, words: Words) -> list[range]:
        return self.rules.read(words).segments if self.rules else words.clauses()

    def losses(self, examples: Sequence[ReportExample]) -> dict[str, Tensor]:
        vectors = self._word_vectors([example.words for example in examples])
        # The heads are small, and nearly every call gives them a new shape.
        with torch.autocast(self.encoder.device.type, enabled=False):
            return self._losses_of_heads(examples, vectors)

    def _losses_of_heads(
        self, examples: Sequence[ReportExample], vectors: list[Tensor]
    ) -> dict[str, Tensor]:
        losses = {}
        spanned = [row for row, example in enumerate(examples) if example.teaches_cuts]
        if self.cuts and spanned:
            logits = torch.cat(self._tag_logits([vectors[row] for row in spanned]))
            tags = torch.cat([examples[row].tags() for row in spanned])
            losses["segmentation"] = functional.cross_entropy(logits, tags.to(logits.device))
        if self.classifies:
            costs = []
            for example, own in zip(examples, vectors, strict=True):
                logits = self._label_logits(example.words, own, example.segments)
                if example.labels.ndim == 1:
                    # A report has a label if any segment does. A smooth maximum lets every
                    # segment learn while the network cannot yet tell which one it is.
                    logits = logits.logsumexp(dim=0)
                costs.append(masked_cross_entropy(logits, example.labels.to(logits.device)))
            losses["classification"] = torch.stack(costs).mean()
        return losses

    @torch.no_grad()
    def read(
        self, reports: Sequence[Words], given: Sequence[list[range]] | None = None
    ) -> list[SegmentScores]:
        """Cut and score reports that have words. Segments that are `given` are only scored."""
        device = self.encoder.device
        with torch.autocast(device.type, enabled=False):
            vectors = self._word_vectors(reports)
            if given is None and self.cuts:
                given = [segments_of(logits.argmax(dim=1)) for logits in self._tag_logits(vectors)]
            cut = given or list(map(self.cut_by_rule, reports))
            logits = map(self._label_logits, reports, vectors, cut)
            return [
                SegmentScores(segments, own.sigmoid().cpu().numpy())
                for segments, own in zip(cut, logits, strict=True)
            ]

    def _word_vectors(self, reports: Sequence[Words]) -> list[Tensor]:
        windows = list(map(self.windower.windows, reports))
        encoded: dict[Window, Tensor] = {}
        multiple = LENGTH_MULTIPLE_IN_TRAINING if self.training else 1
        for batch in like_lengths(chain.from_iterable(windows), multiple):
            vectors = self._encode(batch, padded_length(batch[0], multiple))
            encoded.update(zip(batch, vectors, strict=True))
        return [torch.cat([encoded[window] for window in own]) for own in windows]

    def _encode(self, windows: list[Window], length: int) -> tuple[Tensor, ...]:
        """Give each word the mean of its tokens' vectors."""
        ids, pad = list(map(self.windower.token_ids, windows)), self.windower.tokeniser.pad_token_id
        rows = [own + [pad] * (length - len(own)) for own in ids]
        padded = torch.tensor(rows, device=self.encoder.device)
        lengths = padded.new_tensor(list(map(len, ids)))[:, None]
        places = torch.arange(padded.shape[1], device=padded.device)
        states = self.encoder(padded, attention_mask=places < lengths).last_hidden_state
        tokens = states[(places > 0) & (places < lengths - 1)].float()
        sizes = padded.new_tensor([len(word) for window in windows for word in window])
        return torch.segment_reduce(tokens, "mean", lengths=sizes).split(list(map(len, windows)))

    def _tag_logits(self, vectors: list[Tensor]) -> list[Tensor]:
        states, _ = self.lstm(pack_sequence(vectors, enforce_sorted=False))
        return unpack_sequence(states._replace(data=self.tag(states.data)))

    def _label_logits(self, words: Words, vectors: Tensor, segments: list[range]) -> Tensor:
        if not self.classifies:
            return vectors.new_empty(len(segments), 0)
        if not segments:
            return vectors.new_empty(0, self.classify.out_features)
        features = self.describe(vectors)
        pooled = [features[segment.start : segment.stop].amax(dim=0) for segment in segments]
        logits = self.classify(torch.stack(pooled))
        if not self.rules:
            return logits
        reading = self.rules.read(words)
        claims = [
            PlacedClaim(number, self.columns[claim.finding], claim.words, _weighed_as(claim))
            for number, segment in enumerate(segments)
            for claim in reading.claims_in(segment)
            if claim.finding in self.columns
        ]
        return logits + self.assertion(vectors, claims, len(segments))


def _weighed_as(claim: Claim) -> Assertion:
    """Give the assertion whose weight a claim takes. Any that the rules doubt takes a hedge's."""
    return "uncertain" if claim.assertion in ("unclear", "indirect") else claim.assertion


def segments_of(tags: Tensor) -> list[range]:
    """Undo `ReportExample.tags`. A word inside a segment that nothing began begins it.

    >>> segments_of(torch.tensor([BEGINS, INSIDE, BEGINS, OUTSIDE, INSIDE]))
    [range(0, 2), range(2, 3), range(4, 5)]
    """
    segments: list[range] = []
    for word, (before, tag) in enumerate(pairwise([OUTSIDE, *tags.tolist()])):
        if tag == INSIDE and before != OUTSIDE:
            segments[-1] = range(segments[-1].start, word + 1)
        elif tag != OUTSIDE:
            segments.append(range(word, word + 1))
    return segments
