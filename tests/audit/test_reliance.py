import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import cxrgate
from benchmarks.planting import carriers, planted
from cxrgate.audit.figures import PARTS
from cxrgate.audit.reliance import first_settled, measure_reliance
from cxrgate.audit.transplants import capped, dissector, transplanted
from cxrgate.data.test_set import Sample, TestSet
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.errors import InputError
from cxrgate.metrics.shortcuts import Effect, donated_effects, log_odds
from cxrgate.models.predict import predict_dataset
from cxrgate.stats import Estimate
from tests.support import FINDINGS

FINDING = "cardiomegaly"


def heart(images):
    """The brightness beside a normal heart, against that of the lungs above and of the abdomen."""
    lung, solid = images[:, 16:20, 18:24].mean((1, 2)), images[:, 56:60, 24:40].mean((1, 2))
    return 10 * (images[:, 39:44, 43:48].mean((1, 2)) - lung) / (solid - lung + 1e-3)


def marker(images):
    corners = images[:, 3:9, 3:10], images[:, 3:9, 54:61]
    return np.maximum(*(corner.mean((1, 2)) for corner in corners))


def thin_things(images):
    lungs = images[:, 14:42, 10:54]
    return (lungs - ndimage.grey_opening(lungs, (1, 3, 3)) > 0.2).mean((1, 2))


def sharpness(images):
    return np.log(np.abs(np.diff(images[:, 16:30, 16:48], 2, axis=1)).mean((1, 2)))


def bands(images):
    return np.log(np.diff(images[:, 4:60].mean(axis=2), 2, axis=1).std(axis=1))


def framing(images):
    return images[:, 30:56, :3].mean((1, 2))


@dataclass(frozen=True)
class Planted(ImageDataset):
    kind: str
    strength: float

    def pixels(self, rows):
        rows = list(rows)
        chosen = self.cohort.images["planted"].to_numpy()[rows]
        return planted(super().pixels(rows), chosen, self.kind, self.strength)


def with_planted(films, kind, strength=1):
    chosen = carriers(TestSet.join(films.cohort, {}, [FINDING])[FINDING].labelled.labels, 0.9)
    cohort = replace(films.cohort, images=films.cohort.images.assign(planted=chosen))
    return Planted(cohort, films.store, films.size, kind, strength)


def probed(score, films):
    model = cxrgate.from_function(score, findings=[FINDING], size=films.size)
    predictions = predict_dataset(model, films).predictions
    figures, examples = measure_reliance(model, films, predictions, model.findings)
    return figures.set_index("metric"), examples


def test_a_shortcut_is_named_placed_and_shown(marked):
    figures, examples = probed(lambda images: heart(images) + 20 * marker(images), marked)
    assert figures.index[figures["blocks"]].tolist() == ["transplant_share"]
    assert "surround" in figures.loc["transplant_share", "shortcut"]
    places = re.findall(r"the upper (\w+)", figures.loc["transplant_share", "shortcut"])
    assert sorted(places) == ["left", "right"]
    corner = np.s_[:, 3:9, 3:10] if places[0] == "left" else np.s_[:, 3:9, 54:61]
    rows = pd.Index(marked.cohort.images["image_id"]).get_indexer
    well, ill = (marked.pixels(rows(examples[side]))[corner] for side in ("image_id", "donor_id"))
    assert ill.mean((1, 2)).min() > 100 > well.mean((1, 2)).max()
    assert figures.loc["share_from_objects", "ci_low"] < 0.05
    assert (examples["score_with_part"] - examples["score"]).median() > 3


@pytest.mark.parametrize("each", [12, 16, 22])
def test_too_few_films_to_place_a_marker_do_not_show_that_it_has_no_place(marked, each):
    few = capped(marked, [FINDING], each, each)
    figures, _ = probed(lambda images: 20 * marker(images), few)
    assert figures.loc["transplant_share", "shortcut"].startswith("the film's surround")


@pytest.mark.parametrize(
    ("kind", "strength", "reader", "words"),
    [
        ("drain", 1, thin_things, "bright objects"),
        ("sharpening", 1, sharpness, "sharpness"),
        ("banding", 1, bands, "grid lines"),
        ("tight_framing", 1, framing, "no one place"),
    ],
)
def test_a_shortcut_blocks_and_is_given_its_own_name(fair, kind, strength, reader, words):
    figures, _ = probed(reader, with_planted(fair.in_splits("test"), kind, strength))
    assert figures.loc["transplant_share", "blocks"]
    assert words in figures.loc["transplant_share", "shortcut"]


def test_a_marker_that_is_there_and_not_read_blocks_nothing(marked):
    figures, examples = probed(heart, marked.in_splits("test"))
    assert figures.loc["transplant_share", "ci_high"] < 0.2
    assert examples.empty


def test_a_model_that_a_drain_would_sway_is_not_blocked_where_no_film_has_one(fair):
    def swayed(images):
        return heart(images) + 300 * thin_things(images)

    clean = fair.pixels(range(32))
    drained = planted(clean, np.ones(32, bool), "drain", 1)
    assert (swayed(drained / 255) - swayed(clean / 255)).mean() > heart(clean / 255).std()
    figures, _ = probed(swayed, fair)
    assert not figures["blocks"].any()


def test_the_order_of_the_table_changes_nothing(marked):
    films = marked.in_splits("validation")
    backwards = replace(films.cohort, images=films.cohort.images[::-1].reset_index(drop=True))
    first, second = (
        capped(ordered, FINDINGS, 3, 5).cohort.images
        for ordered in (films, replace(films, cohort=backwards))
    )
    pd.testing.assert_frame_equal(first, second)
    assert 8 <= len(first) < len(films)


def test_a_film_that_is_its_own_donor_stays_as_it_was(films):
    own = dissector(films)(0)
    assert (transplanted(own, dict.fromkeys(PARTS, own)) == films.pixels([0])[0]).all()


def test_a_disc_with_steep_edges_is_a_device_unless_the_film_is_labelled_with_a_mass(fair):
    films = with_planted(capped(fair, [FINDING], 5, 0), "pendant", 0.4)
    films.cohort.images["planted"] = True
    disc = films.pixels([0])[0] > ImageDataset.pixels(films, [0])[0] + 30

    def taken(label):
        truth = films.cohort.truth.assign(finding="mass", label=label)
        cohort = replace(films.cohort, truth=truth, boxes=films.cohort.boxes[:0])
        return dissector(replace(films, cohort=cohort))(0).opacity[disc].mean()

    assert taken(0) > 0.3 > 0.1 > taken(1)


def test_an_effect_that_barely_blocks_gets_more_donors():
    share = Estimate.symmetric(0.9, 0.1)
    barely, later = (Effect(share, Estimate.symmetric(shift, 0.1)) for shift in (0.55, 0.4))
    assert barely.blocks
    assert first_settled([barely, later]) is later


def test_too_few_patients_give_a_reason_and_no_block(marked):
    films = capped(marked, [FINDING], 9, 30)
    figures, _ = probed(marker, films)
    assert "fewer than 10" in figures.loc["transplant_share", "reason"]
    assert not figures["blocks"].any()


def test_audit_model_judges_named_confounders_and_refuses_unknown_ones(marked, marked_export):
    cohort = replace(marked.in_splits("test").cohort, sources=marked_export)
    model = cxrgate.from_function(marker, findings=[FINDING], size=64)
    audit = cxrgate.audit_model(model, cohort, confounders=["Marker", "sex"])
    blocking = audit.loc[audit["blocks"], ["metric", "variable"]].fillna("")
    assert blocking.to_numpy().tolist() == [
        ["transplant_share", ""],
        ["confounder_share", "marker"],
    ]
    with pytest.raises(InputError, match=r'no column "markr"\. Did you mean "marker"'):
        cxrgate.audit_model(model, cohort, confounders=["markr"])


def test_the_interval_of_a_share_covers_the_truth_though_patients_have_several_films():
    random, covered = np.random.default_rng(0), []
    patients = np.arange(150).repeat(2)
    sample = Sample(np.arange(300), patients < 40, patients, np.ones(300))
    for _ in range(300):
        disease, cue = (
            size * sample.labels + random.normal(size=150)[patients] for size in (1.4, 0.6)
        )
        ring = random.permutation(300)
        donors = np.roll(ring, 1)
        after = disease[ring] + cue[donors] + random.normal(size=300)
        (effect,) = donated_effects(sample, disease + cue, after, ring, donors[None])
        covered.append(effect.share.low < 0.3 < effect.share.high)
    assert 0.92 < np.mean(covered) < 0.99


def test_scores_of_exactly_0_and_1_stay_finite_and_in_order():
    odds = log_odds(np.array([0, 0.2, 0.5, 1]))
    assert np.isfinite(odds).all()
    assert (np.diff(odds) > 0).all()
