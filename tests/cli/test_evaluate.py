from pathlib import Path

import pandas as pd
import pytest

from cxrgate.errors import InputError
from tests.stats.reference import CASES, agree, answers_in
from tests.support import cxrgate

FILES = {
    "truth.csv": "image_id,finding,label\n"
    "01,mass,1\n02,mass,1\n03,mass,0\n04,mass,0\n05,mass,\n"
    "01,nodule,0\n02,nodule,0\n03,nodule,0\n04,nodule,0\n05,nodule,0\n",
    "scores.csv": "image_id,Mass,nodule\n01,.9,.1\n02,.4,.7\n03,.5,.1\n04,.2,.1\n05,.8,.1\n",
    "boxes.csv": "image_id,finding,x_min,y_min,x_max,y_max\n01,mass,0,0,10,10\n",
    "marks.csv": "image_id,finding,x_min,y_min,x_max,y_max,score\n01,mass,0,0,10,4,.9\n",
    "images.csv": "image_id,patient_id,sex,age\n"
    "01,a,F,17\n02,b,M,058Y\n03,c,f,3M\n04,d,F,\n05,e,M,40\n",
}
LOCALISING = "--boxes boxes.csv --detections m=marks.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def evaluate(options=""):
    return cxrgate(*f"evaluate --truth truth.csv --scores m=scores.csv --out out {options}".split())


def result(name, *index):
    return pd.read_csv(f"out/{name}.csv").set_index(list(index)).sort_index()


def test_unknown_labels_are_masked_and_undefined_figures_are_empty_with_a_reason(folder):
    printed = evaluate(LOCALISING)
    metrics = result("metrics", "finding", "metric")
    assert metrics.loc[("mass", "auc"), ["estimate", "n_pos", "n_neg"]].tolist() == [0.75, 2, 2]
    assert metrics.loc["nodule", "estimate"].drop("brier").isna().all()
    assert metrics.loc[("nodule", "auc"), "reason"] == "no positive films"
    assert metrics.loc[("nodule", "wafroc"), "reason"] == "no boxed lesions"
    # Film 02 is positive but has no box, so it takes no part in localisation.
    assert metrics.loc[("mass", "wafroc"), "n_pos"] == 1
    assert "(no positive films)" in printed
    assert "| mass | 2 / 2 | 0.750 (" in (folder / "out/results.md").read_text()
    plots = {path.stem for path in (folder / "out/plots").iterdir()}
    assert plots == {"test_roc", "test_froc", "test_forest", "test_calibration"}


@pytest.mark.parametrize(("iou", "found"), [(0.5, 0), (0.3, 1)])
def test_the_overlap_for_a_hit_is_an_option(iou, found):
    evaluate(f"{LOCALISING} --iou {iou} --false-marks 0.25 --finding mass")
    estimates = result("metrics", "metric")["estimate"]
    assert estimates["sensitivity_at_1fp"] == estimates["sensitivity_at_0.25fp"] == found


def test_localisation_stands_beside_a_fixed_box_which_finds_a_lone_lesion(folder):
    printed = evaluate(f"{LOCALISING} --finding mass")
    estimates = result("metrics", "metric")["estimate"]
    assert estimates[["sensitivity_at_1fp", "fixed_box_sensitivity_at_1fp"]].tolist() == [0, 1]
    assert estimates["fixed_box_wafroc"] == 0.5
    assert "One fixed box" in printed
    assert "fixed_box" not in (folder / "out/results.md").read_text()


def test_a_merged_finding_scores_the_maximum_and_is_unknown_if_a_part_might_be_there():
    evaluate("--finding nodule_or_mass")
    row = result("metrics", "metric").loc["auc"]
    assert row[["finding", "estimate", "n_pos", "n_neg"]].tolist() == ["nodule_or_mass", 1, 2, 2]


def test_subgroups_ignore_letter_case_and_band_ages():
    assert "Not evaluated from truth.csv: nodule" in evaluate("--images images.csv --finding mass")
    aucs = result("subgroups", "metric", "variable", "group").loc["auc"]
    assert aucs.loc[("sex", "F"), ["estimate", "n_pos", "n_neg"]].tolist() == [1, 1, 2]
    bands = aucs.loc["age"].eval("n_pos + n_neg").to_dict()
    assert bands == {"under 18": 2, "40 to 59": 1, "unknown": 1}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("scores.csv", "02,.4,.7\n", "", 'no mass score for 1 of 4 labelled films, such as "02"'),
        ("scores.csv", ".4", "NaN", 'row 3, column "Mass": "NaN" is not a number'),
        ("scores.csv", ".4", "", "an empty cell is not a number"),
        ("scores.csv", "\n0", "\n", r'"1" is "01" .* lost their leading zeros'),
        ("scores.csv", "05,", "04,", '"04" repeats an earlier row'),
        ("scores.csv", "nodule", "nodules", "has no scores for nodule"),
        ("scores.csv", "nodule", "prob_mass", "Keep one column per finding"),
        ("truth.csv", "05,mass,", "04,Mass,1", '"04" repeats an earlier row'),
        ("truth.csv", "05,mass,", "05,mass,-1", '"-1" is not a label'),
        ("truth.csv", "label", "value", 'none named "label"'),
        ("images.csv", "05,e", "5,e", 'lacks 1 of the truth table\'s 5 films, such as "05"'),
        ("images.csv", "05,e", "04,e", "is listed twice"),
        ("boxes.csv", "01,", "03,", "is not positive for that finding"),
        ("boxes.csv", "0,0,10,10", "20,0,10,10", "is not above x_min"),
        ("boxes.csv", "10\n", "10\n01,mass,0,0,10,10\n", "the same box twice"),
        ("marks.csv", "01,", "99,", '"99" is not in the truth table'),
        ("marks.csv", ".9\n", ".9\n01,mass,0,0,10,4,.9\n", "the same mark twice"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(folder, name, old, new, message):
    (folder / name).write_text(FILES[name].replace(old, new))
    with pytest.raises(InputError, match=message):
        evaluate(f"{LOCALISING} --images images.csv")
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scores scores.csv", "Write --scores NAME=FILE"),
        ("--scores m=scores.csv", "twice"),
        ("--reference n", '"n" has no --scores'),
        ("--detections m=marks.csv", "needs --boxes"),
        ("--by sex", 'no column "sex"'),
        ("--images images.csv --by sexx", 'Did you mean "sex"'),
        ("--validation-truth truth.csv", "Give both"),
        ("--target-sensitivity 0.9", "needs validation files"),
        ("--iou 50", "--iou must be"),
        ("--false-marks 0", "above 0"),
        ("--label maybe=2", "1, 0 or unknown"),
        ("--cohort ../x", "not a usable name"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        evaluate(options)


def test_thresholds_from_the_test_films_themselves_draw_a_warning():
    frozen = "--validation-truth truth.csv --validation-scores m=scores.csv"
    assert "Warning: 5 ids are in both" in evaluate(
        f"{frozen} --target-sensitivity 0.5 --confidence 0.2"
    )
    assert result("frozen_thresholds", "finding").loc["mass", "threshold"] == 0.9
    estimates = result("metrics", "finding", "metric").loc["mass", "estimate"]
    at_threshold = estimates[["sensitivity", "specificity", "ppv", "npv"]].tolist()
    assert at_threshold == pytest.approx([0.5, 1, 1, 2 / 3])


def run_case(case, *options):
    scores = [f"--scores={model}={case}/{model}_scores.csv" for model in "ab"]
    cxrgate("evaluate", "--truth", case / "truth.csv", *scores, "--out", "out", *options)
    return answers_in(case)["findings"]


def test_variances_are_clustered_by_the_patients_in_the_images_table():
    case = CASES / "roc_clustered"
    expected = run_case(case, "--images", case / "patients.csv")["effusion"]["roc_clustered"]
    row = result("comparisons", "metric").loc["auc"]
    agree(
        {"diff": row["difference"], "se": row["se"], "p": row["p_value"]}, expected["pairs"]["a-b"]
    )


def test_holm_adjusts_over_the_findings():
    run_case(CASES / "froc_two_findings")
    tests = result("comparisons", "metric").loc["auc"].sort_values("p_value")
    low, high = tests["p_value"]
    assert tests["p_holm"].tolist() == pytest.approx([2 * low, max(2 * low, high)])


def test_cut_points_and_readers_agree_with_proc():
    case = CASES / "roc_cut_point"
    frozen = [f"--validation-scores={m}={case}/validation/{m}_scores.csv" for m in "ab"]
    options = [
        "--validation-truth",
        case / "validation/truth.csv",
        "--readers",
        case / "readers.csv",
    ]
    answers = run_case(case, *frozen, *options)["pneumonia"]

    def share(row):
        return {"estimate": row["estimate"], "wilson": [row["ci_low"], row["ci_high"]]}

    metrics = result("metrics", "model", "metric")
    for model, threshold in result("frozen_thresholds", "model")["threshold"].items():
        ours = {name: share(metrics.loc[model, name]) for name in ("sensitivity", "specificity")}
        agree(ours | {"threshold": threshold}, answers["cut_point"][model])
        gap = result("validation_minus_test", "model").loc[model]
        ours = {"diff": gap["difference"], "se": gap["se"], "p": gap["p_value"]}
        agree(ours, answers["validation_minus_test"][model])

    rows = result("reader_comparisons", "reader", "model", "metric")
    assert len(rows) == 4 * len(answers["readers"])
    for (reader, model, metric), row in rows.iterrows():
        test = {key: row[key] for key in ("only_model_right", "only_reader_right")}
        versus = {"mcnemar_negatives": test | {"p": row["p_value"]}}
        if metric == "sensitivity":
            versus = {
                "mcnemar_positives": test | {"p": row["p_value"]},
                "model_sensitivity_at_reader_specificity": row["model_at_reader_specificity"],
            }
        agree({metric: share(row), "versus": {model: versus}}, answers["readers"][reader])


def test_the_published_chexnet_aucs_are_reproduced_from_its_own_files(shared):
    source = shared / "data/predictions"
    for name, original in {"truth": "truth", "scores": "preds"}.items():
        pd.read_csv(source / f"chexnet_{original}.csv.gz", dtype=str).to_csv(
            f"{name}.csv", index=False
        )
    evaluate()
    published = pd.read_csv(source / "chexnet_published_aucs.csv")
    ours = result("metrics", "metric", "finding").loc["auc", "estimate"].to_dict()
    assert ours == pytest.approx(
        dict(zip(published["label"].str.lower(), published["auc"], strict=True)), abs=1e-9
    )


def test_a_threshold_keeps_its_promise_and_is_put_in_films_per_thousand(folder):
    rows = pd.DataFrame({"image_id": range(100), "mass": [0] * 50 + [1] * 50})
    rows.to_csv("truth.csv", index=False)
    rows.assign(mass=rows.index % 50 + 10 * rows["mass"]).to_csv("scores.csv", index=False)
    frozen = "--validation-truth truth.csv --validation-scores m=scores.csv --target-sensitivity"
    printed = evaluate(f"{frozen} 0.9 --confidence 0.95 --prevalence 0.1")
    # The second lowest of 50 positives calls 49 of them, and 39 of the 50 negatives.
    assert result("frozen_thresholds", "finding").loc["mass", "threshold"] == 11
    calls = result("per_thousand", "finding").loc["mass"]
    assert calls[["found", "missed", "false_alarms"]].tolist() == [98, 2, 702]
    assert calls["missed_low"] < 2 < calls["missed_high"]
    assert "Per 1,000 films" in printed
    assert "validation tables have no patient_id" in " ".join(printed.split())
    assert "needs 299 positive patients" in " ".join(
        evaluate(f"{frozen} 0.99 --confidence 0.95").split()
    )
    for options, message in [
        ("--confidence 0.95", "--confidence needs --target-sensitivity"),
        (f"{frozen} 0.9 --prevalence 5", "--prevalence"),
        (f"{frozen} 0.9 --prevalence mas=0.1", '"mas" is not evaluated'),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(options)


def test_a_films_details_are_not_listed_as_findings_that_were_left_out():
    Path("wide.csv").write_text("image_id,sex,mass,hernia\na,F,1,0\nb,M,0,0\nc,M,0,0\n")
    Path("own.csv").write_text("image_id,mass\na,0.7\nb,0.4\nc,0.5\n")
    said = cxrgate("evaluate", "--truth=wide.csv", "--scores=own=own.csv", "--out=wide")
    assert "Not evaluated from wide.csv: hernia." in said
