"""Each way of training, on synthetic reports and the tiny encoder."""

from itertools import chain

import pytest
import torch

from cxrgate.errors import InputError
from cxrgate.labeller.config import JointNetworkConfig, Pretraining
from cxrgate.labeller.corpus import Corpus
from cxrgate.labeller.encoder import Windower, load_tokeniser, open_language_model, pretrain
from cxrgate.labeller.fit import ReportBatches, fit
from cxrgate.labeller.sources import gather
from cxrgate.labeller.synthetic import make_reports
from cxrgate.labeller.words import Words

RECIPE = {
    "epochs": 4,
    "batch_size": 8,
    "learning_rate": 0.004,
    "validations": 2,
    "precision": "fp32",
}


@pytest.fixture(scope="module")
def prose():
    return [report.words for report in make_reports(400, seed=1)]


@pytest.fixture(scope="module")
def encoder(prose, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    for part in open_language_model("tiny", prose):
        part.save_pretrained(folder)
    return folder


@pytest.fixture
def trained(study_with, encoder):
    def train(task="joint", spans_of=lambda _: True, **recipe):
        study = study_with(
            sources={"made_up": {"format": "synthetic", "reports": 400}},
            labels=["nine_findings", "goitre"],
            network={"task": task, "hidden_size": 32, "context": "sentence"},
            recipe=RECIPE | recipe,
        )
        reports = [
            report if spans_of(number) else type(report)(**report.model_dump(exclude={"spans"}))
            for number, report in enumerate(gather(study)[0].reports)
        ]
        return fit(study, Corpus(reports=reports), encoder, lambda _: None)

    return train


def test_report_level_labels_alone_teach_it_to_label_clauses(trained, caplog):
    fitted, thresholds = trained(spans_of=lambda _: False, epochs=8, balanced=True)
    assert "it learns classification alone" in caplog.text
    assert fitted.value > 0.7
    assert "goitre" not in thresholds
    (reading,) = fitted.network.read([Words.of("No mass. There is a left pleural effusion.")])
    assert reading.segments == [range(3), range(3, 10)]
    assert (reading.scores[:, list(thresholds).index("effusion")] > 0.5).tolist() == [False, True]


def test_spans_on_half_of_the_reports_teach_it_to_cut_them_all(trained):
    figures = trained(spans_of=lambda number: number % 2)[0].curves[-1].figures
    assert figures["validation/exact_f1"] > 0.7
    assert figures["validation/report_f1"] > 0.5


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_spans_may_be_so_rare_that_most_batches_have_none(trained, optimiser):
    rare = {"epochs": 0.5, "batch_size": 2, "optimiser": optimiser}
    fitted, _ = trained(spans_of=lambda number: number % 12 == 0, **rare)
    assert {"loss/segmentation" in point.figures for point in fitted.curves} == {True, False}


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_a_variant_learns_its_own_task_only(trained, task):
    fitted, _ = trained(task, epochs=3)
    assert fitted.value > 0.6
    losses = {name for name in fitted.curves[-1].figures if name.startswith("loss/")}
    assert losses == {"loss/total", f"loss/{task}"}


def test_segmentation_without_spans_is_refused(trained):
    with pytest.raises(InputError, match="segmentation needs spans"):
        trained("segmentation", spans_of=lambda _: False)


def test_training_stops_when_patience_runs_out_and_frozen_layers_stay(trained, encoder):
    idle = {"learning_rate": 1e-9, "validations": 72, "patience": 2, "frozen_layers": 1}
    fitted, _ = trained(**idle)
    assert sum("validation/segment_f1" in point.figures for point in fitted.curves) == 3
    layers = fitted.network.encoder.encoder.layer
    assert [next(layer.parameters()).requires_grad for layer in layers] == [False, True]


def test_an_unknown_label_is_masked_with_spans_or_without(study_with):
    (spanned,) = make_reports(1, seed=0)
    reports = [spanned, type(spanned)(text="Mass.", labels={"mass": True})]
    recipe = study_with(recipe={"epochs": 1, "batch_size": 2}).recipe
    examples, _ = ReportBatches(reports, ["mass", "goitre"], recipe, 0)[0]
    assert sorted(example.labels.ndim for example in examples) == [1, 2]
    for example in examples:
        assert example.labels[..., 0].isfinite().all()
        assert example.labels[..., 1].isnan().all()


@pytest.mark.parametrize("context", ["report", "sentence"])
def test_windows_fit_the_encoder_and_hold_every_word_once(encoder, context):
    windower = Windower(load_tokeniser(encoder), JointNetworkConfig(window=32, context=context))
    words = Words.of("No mass. " * 40 + "and a nodule " * 50 + "z" * 900)
    windows = windower.windows(words)
    assert max(len(windower.token_ids(window)) for window in windows) <= 32
    assert len(list(chain.from_iterable(windows))) == len(words)
    assert (len(windows[0]) > 3) == (context == "report")


def test_pretraining_from_a_folder_makes_reports_likelier(encoder, prose):
    model, tokeniser = open_language_model(str(encoder), [])
    recipe = Pretraining(epochs=2, learning_rate=0.003, validations=10, precision="fp32")
    curves = pretrain(model, tokeniser, prose, recipe, seed=0)
    first, *_, last = filter(None, (one.figures.get("validation/log_likelihood") for one in curves))
    assert last > first + 1


def test_accumulated_batches_teach_what_one_large_batch_does(encoder, prose):
    def weights_after(**sizes):
        model, tokeniser = open_language_model(str(encoder), [])
        for part in model.modules():
            if isinstance(part, torch.nn.Dropout):
                part.p = 0
        plain = {"optimiser": "sgd", "learning_rate": 0.1, "validations": 1, "precision": "fp32"}
        pretrain(model, tokeniser, prose, Pretraining(epochs=0.1, **plain, **sizes), seed=0)
        return torch.nn.utils.parameters_to_vector(model.parameters())

    whole = weights_after(batch_size=12)
    torch.testing.assert_close(weights_after(batch_size=4, accumulation=3), whole)
    assert not torch.allclose(weights_after(batch_size=4), whole, atol=1e-3)


def test_a_folder_that_holds_no_encoder_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded"):
        open_language_model(str(tmp_path), [])
