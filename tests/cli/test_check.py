import json
from pathlib import Path

import pandas as pd
import pytest

from cxrgate.errors import InputError
from tests.support import cxrgate, fixed_cohort

POLICY = "findings: [mass]\nmin_positives: 50\nauc_floor: 0.75\nnoninferiority_margin: 0.05\n"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, **design):
    cohort, predictions = fixed_cohort(**design)
    tables = dict(zip(("images", "truth", "boxes"), cohort.tables, strict=True))
    tables |= {"scores": predictions.scores, "detections": predictions.detections}
    for kind, table in tables.items():
        table.to_csv(f"{name}_{kind}.csv", index=False)


def check(*options, exits, policy=POLICY):
    Path("policy.yaml").write_text(policy)
    files = "--truth=b_truth.csv", "--images=b_images.csv", "--scores=candidate=b_scores.csv"
    cxrgate("check", "--policy=policy.yaml", *files, "--out=out", *options, exits=exits)
    return json.loads(Path("out/verdict.json").read_text())


@pytest.mark.parametrize(
    ("design", "exits", "verdict"),
    [
        ({"auc": 0.9}, 0, "pass"),
        ({"auc": 0.6}, 3, "fail"),
        ({"auc": 0.76}, 4, "insufficient evidence"),
        ({"auc": 0.9, "positives": 20, "films_each": 9}, 4, "insufficient evidence"),
    ],
)
def test_the_exit_code_is_the_verdict(design, exits, verdict):
    write("b", **design)
    found = check(exits=exits)
    assert found["verdict"] == verdict
    assert {"independence", "noninferiority", "localisation"} < found["not_applied"].keys()


def test_a_better_champion_fails_the_candidate():
    write("b", auc=0.85)
    write("champion", auc=0.95)
    *_, last = check("--scores=champion=champion_scores.csv", exits=3)["checks"]
    assert (last["gate"], last["estimate"]) == ("noninferiority", pytest.approx(-0.1, abs=0.005))


def test_a_gate_whose_files_are_not_given_is_thin_until_they_are():
    write("b", auc=0.9)
    policy = POLICY + "max_auc_drop: 0.1\nlocalisation_floor: 0.5\nsensitivity_floor: 0.7\n"
    thin = {
        one["gate"] for one in check(exits=4, policy=policy)["checks"] if one["outcome"] != "pass"
    }
    assert thin == {"generalisation", "localisation", "operating_point"}
    options = ["--boxes=b_boxes.csv", "--detections=candidate=b_detections.csv"]
    write("a", auc=0.9, positives=301)
    options.append("--internal-images=a_images.csv")
    for part in ("internal", "validation"):
        options += [f"--{part}-truth=a_truth.csv", f"--{part}-scores=a_scores.csv"]
    assert check(*options, exits=0, policy=policy)["verdict"] == "pass"


@pytest.mark.parametrize("findings", ["[mass, nodule]", "[nodule]"])
def test_a_required_finding_that_the_truth_lacks_is_thin(findings):
    write("b", auc=0.9)
    found = check(exits=4, policy=POLICY.replace("[mass]", findings))
    assert "no external cohort labels it" in [one["reason"] for one in found["checks"]]


def test_bad_input_is_refused_and_takes_an_earlier_pass_away():
    write("b", auc=0.9)
    check(exits=0)
    with pytest.raises(InputError, match="no performance gate"):
        check(exits=1, policy="findings: [mass]\nmin_positives: 5")
    assert not Path("out/verdict.json").exists()
    with pytest.raises(InputError, match='Write "champion"'):
        check("--scores=champoin=b_scores.csv", exits=1)
    with pytest.raises(InputError, match="Give both --internal-truth"):
        check("--internal-truth=b_truth.csv", exits=1)
    with Path("b_scores.csv").open("a") as scores:
        scores.write("i0,nodule,0.4.1\n")
    with pytest.raises(InputError, match=r'"0\.4\.1" is not a number'):
        check(exits=1)


def test_check_refuses_what_would_flatter_the_model():
    write("b", auc=0.9)
    with pytest.raises(InputError, match="holds the very scores of"):
        check("--internal-truth=b_truth.csv", "--internal-scores=b_scores.csv", exits=1)
    images = Path("b_images.csv")
    images.write_text(images.read_text().replace("patient_id", "Person"))
    assert "patient_id" in check(exits=4)["checks"][1]["reason"]
    check("--column=patient_id=Person", exits=0)


def test_a_mistyped_finding_in_the_truth_is_named():
    write("b", auc=0.9)
    truth = Path("b_truth.csv")
    truth.write_text(truth.read_text().replace("i0,mass", "i0,mas").replace("i1,mass", "i1,Mass."))
    Path("policy.yaml").write_text(POLICY)
    files = "--truth=b_truth.csv", "--scores=candidate=b_scores.csv", "--images=b_images.csv"
    printed = cxrgate("check", "--policy=policy.yaml", *files, "--out=out")
    assert "Not evaluated from b_truth.csv: mas." in printed
    assert "299 / 300" in printed


def test_model_labelled_truth_counts_only_if_the_policy_accepts_it():
    write("b", auc=0.9)
    pd.read_csv("b_truth.csv").assign(label_source="model").to_csv("b_truth.csv", index=False)
    assert all("model-labelled" in one["reason"] for one in check(exits=4)["checks"])
    assert check(exits=0, policy=POLICY + "accept_model_labels: true\n")["verdict"] == "pass"


def test_a_policy_and_a_sheet_may_each_spell_the_sex_out():
    write("b", auc=0.9)
    images = pd.read_csv("b_images.csv")
    images.loc[:5, "sex"] = images["sex"][:6].map({"F": "Female", "M": "Male"})
    images.to_csv("b_images.csv", index=False)
    for groups in ("all", "[female, M]"):
        check(exits=0, policy=f"{POLICY}subgroup_auc_floor: 0.7\nsubgroups: {{sex: {groups}}}\n")


def test_an_option_given_twice_is_refused_since_only_the_last_would_count():
    write("b", auc=0.9)
    with pytest.raises(InputError, match="--truth"):
        check("--truth=b_truth.csv", exits=1)


def test_the_summary_opens_with_how_many_gates_were_applied():
    write("b", auc=0.9)
    Path("policy.yaml").write_text(POLICY)
    files = "--truth=b_truth.csv", "--scores=candidate=b_scores.csv"
    run = "check", "--policy=policy.yaml", *files, "--out=out"
    assert "films were counted as patients" in " ".join(cxrgate(*run, exits=4).split())
    assert "Passed all 3 tests that were run" in cxrgate(*run, "--column=patient_id=image_id")


def of_two_sites(*options, exits, policy=POLICY):
    Path("policy.yaml").write_text(policy)
    files = [f"--{kind}={site}={site}_{kind}.csv" for kind in ("truth", "images") for site in "ab"]
    cxrgate("check", "--policy=policy.yaml", *files, "--out=out", *options, exits=exits)
    return json.loads(Path("out/verdict.json").read_text())


def test_each_of_several_cohorts_must_pass():
    write("a", auc=0.9)
    write("b", auc=0.6)
    write("champion", auc=0.89)
    scores = "--scores=a=a_scores.csv", "--scores=b=b_scores.csv"
    champion = [f"--scores={site}:champion=champion_scores.csv" for site in "ab"]
    checks = of_two_sites(*scores, *champion, exits=3)["checks"]
    outcomes = {one["cohort"]: one["outcome"] for one in checks if one["gate"] == "noninferiority"}
    assert outcomes == {"a": "pass", "b": "fail"}
    for options, message in [
        (scores[:1], '--scores has none for "b"'),
        ([*scores, "--scores=c=a_scores.csv"], '"c" is no cohort of --truth'),
        ([*scores, champion[0]], "The champion has no --scores for b"),
        ([scores[0], "--scores=b=a_scores.csv"], "b table .* holds the very scores of a"),
    ]:
        with pytest.raises(InputError, match=message):
            of_two_sites(*options, exits=1)


def test_a_vendors_headings_are_mapped_and_a_mistyped_one_is_refused():
    write("b", auc=0.9, films_each=2)
    clean = check(exits=0)["checks"]
    scores = pd.read_csv("b_scores.csv").drop(columns="finding")
    scores.set_axis(["Study", "Lung Mass %"], axis=1).to_csv("b_scores.csv", index=False)
    images = Path("b_images.csv")
    images.write_text(images.read_text().replace("image_id,patient_id", "Accession,MRN"))
    mapped = ["image_id=Study", "image_id=accession", "mass=Lung Mass %", "patient_id=MRN"]
    options = [f"--column={one}" for one in mapped]
    assert check(*options, exits=0)["checks"] == clean
    with pytest.raises(InputError, match='--column: no table has "Gendr"'):
        check(*options, "--column=sex=Gendr", exits=1)


def test_films_that_await_their_labels_are_counted_only_on_request():
    write("b", auc=0.9)
    pd.read_csv("b_truth.csv")[::2].to_csv("b_truth.csv", index=False)
    assert "not in its truth table" in " ".join(check(exits=4)["caveats"])
    found = check("--awaiting-labels", exits=0)
    assert found["checks"][0]["positives"] == 150
    assert "left out: 300 with a score and no label yet." in " ".join(found["caveats"])


def test_the_makers_threshold_is_gated_and_the_dossier_says_what_it_means_per_1000_films():
    write("b", auc=0.9)
    policy = POLICY + "sensitivity_floor: 0.7\n"
    check("--threshold=mass=0.99", exits=3, policy=policy)
    check("--threshold=Mass=0.5", "--prevalence=0.02", "--name=Acme", exits=0, policy=policy)
    page = Path("out/dossier.html").read_text()
    # At an AUC of 0.9, sensitivity and specificity are both 0.817 there.
    assert all(text in page for text in ("Acme", "16.3 per 1,000", "3.7 per", "180 per 1,000"))
    with pytest.raises(InputError, match='--threshold: "mas" is no finding of the policy'):
        check("--threshold=mas=0.5", exits=1)
    assert not Path("out/dossier.html").exists()


def test_a_refusal_leaves_a_blind_worklist_of_disputed_films_and_films_by_lot():
    write("b", auc=0.9)
    truth = pd.read_csv("b_truth.csv")
    truth.loc[[299, 300], "label"] = 0, 1
    truth.to_csv("b_truth.csv", index=False)
    check(exits=3, policy=POLICY.replace("0.75", "0.95"))
    sheet, key = (
        pd.read_csv(f"out/worklists/{name}.csv") for name in ("external", "keys/external")
    )
    assert list(sheet) == ["image_id", "patient_id", "finding", "label"]
    assert sheet["label"].isna().all()
    assert key["chosen"].value_counts().to_dict() == {"disputed": 50, "by lot": 50}
    assert {"i299", "i300"} < set(key.query("chosen == 'disputed'")["image_id"])
    assert key["chosen"][:20].nunique() == 2


@pytest.mark.parametrize("column", [None, "label", "Second read"])
def test_a_worklist_is_replaced_only_while_it_has_no_answer(column):
    strict, sheet = POLICY.replace("0.75", "0.95"), Path("out/worklists/external.csv")
    write("b", auc=0.9)
    check(exits=3, policy=strict)
    pd.read_csv(sheet).assign(**{column: 1} if column else {}).to_csv(sheet, sep=";", index=False)
    before = sheet.read_text()
    check(exits=3, policy=strict)
    assert (sheet.read_text() == before) == bool(column)


def test_several_candidates_have_their_own_thresholds_and_validation_scores():
    write("b", auc=0.85)
    write("best", auc=0.95)
    write("home", auc=0.9, positives=77)
    options = ["--scores=best=best_scores.csv", "--validation-truth=home_truth.csv"]
    options += ["--validation-scores=candidate=home_scores.csv"]
    check(*options, "--threshold=best:mass=0.999", exits=0)
    ranking = pd.read_csv("out/ranking.csv")
    assert ranking.set_index("model")["verdict"].to_dict() == {"candidate": "pass", "best": "fail"}
    with pytest.raises(InputError, match="say whose it is"):
        check(*options, "--threshold=mass=0.5", exits=1)
    assert not list(Path("out").rglob("*.html"))
