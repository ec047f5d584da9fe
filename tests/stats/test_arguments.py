"""Each form of an argument gives the same figure, and a malformed one is refused by name."""

import pickle
import tracemalloc
from dataclasses import astuple, is_dataclass, replace
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from cxrgate import stats
from cxrgate.errors import InputError
from cxrgate.stats.arguments import as_labelled_scores

FILMS = 40
RANDOM = np.random.default_rng(0)
SCORES, OTHER_SCORES = RANDOM.uniform(0.05, 0.95, (2, FILMS)).round(2)
LABELS = RANDOM.random(FILMS) < SCORES
PATIENTS = RANDOM.permutation(FILMS) // 2
PSEUDOVALUES = RANDOM.normal(0.8, 0.3, (2, 3, 8))

SCORED = {"labels": LABELS, "scores": SCORES}
CLUSTERED = SCORED | {"patients": PATIENTS}
RATINGS = {
    "films": FILMS,
    "lesion_films": np.flatnonzero(LABELS),
    "lesion_scores": np.where(SCORES > 0.4, SCORES, -np.inf)[LABELS],
    "false_films": np.arange(FILMS),
    "false_scores": OTHER_SCORES,
}
MARKS = stats.Marks(**RATINGS)
BOXES = {
    "films": 2,
    "lesion_films": np.array([0, 1]),
    "lesion_boxes": np.array([[10.0, 10, 50, 50], [0, 0, 20, 20]]),
    "mark_films": np.array([1, 0]),
    "mark_boxes": np.array([[100.0, 100, 200, 200], [12, 10, 50, 52]]),
    "mark_scores": np.array([0.3, 0.9]),
}
AUC = stats.Estimate.symmetric(0.8, 0.05)

# A call that is right as it stands, for each public name that takes data.
CALLS = {
    "Jackknife": {"value": 0.5, "left_out": SCORES},
    "Marks": RATINGS,
    "afroc": {"marks": MARKS, "patients": PATIENTS, "weights": SCORES[LABELS]},
    "average_precision": CLUSTERED,
    "brier": CLUSTERED,
    "calibration_curve": CLUSTERED | {"bins": 3},
    "calibration_intercept": CLUSTERED,
    "calibration_slope": CLUSTERED,
    "clopper_pearson": {"successes": 3, "count": 10},
    "dbm": {"pseudovalues": PSEUDOVALUES},
    "delong": CLUSTERED,
    "froc_curve": {"marks": MARKS},
    "holm": {"p_values": SCORES / 50},
    "match_marks": BOXES,
    "mcnemar": {"first_right": LABELS, "second_right": SCORES > 0.3},
    "paired_delong": {
        "labels": LABELS,
        "first": SCORES,
        "second": OTHER_SCORES,
        "patients": PATIENTS,
    },
    "paired_jackknife": {"first": stats.afroc(MARKS), "second": stats.afroc(MARKS, "afroc1")},
    "positives_for_floor": {"auc": 0.85, "floor": 0.75},
    "positives_for_margin": {"auc": 0.85, "margin": 0.05},
    "proportion": {"outcomes": LABELS, "patients": PATIENTS},
    "readers_minus_standalone": {"readers": PSEUDOVALUES[0], "standalone": PSEUDOVALUES[1, 0]},
    "roc_curve": SCORED,
    "sensitivity_at": {"marks": MARKS, "rate": 0.25, "patients": PATIENTS},
    "sensitivity_at_specificity": SCORED | {"specificity": 0.8},
    "threshold_for_sensitivity": CLUSTERED | {"target": 0.6, "confidence": 0.8},
    "unpaired_delong": {"first": AUC, "second": AUC, "sizes": (30, 40)},
    "youden_threshold": SCORED,
}
ARRAYS = [
    (function, name)
    for function, arguments in CALLS.items()
    for name, value in arguments.items()
    if isinstance(value, np.ndarray)
]
FLAT = [(function, name) for function, name in ARRAYS if CALLS[function][name].ndim == 1]
BINARY = [(function, name) for function, name in ARRAYS if CALLS[function][name].dtype == bool]
SCORE_LIKE = [pair for pair in ARRAYS if pair[1].endswith(("scores", "first", "second"))]
BY_PATIENT = [function for function, name in ARRAYS if name == "patients"]


def call(function, **changes):
    return getattr(stats, function)(**CALLS[function] | changes)


def numbers_in(result):
    if is_dataclass(result):
        result = astuple(result)
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple | np.ndarray):
        return [number for part in result for number in numbers_in(part)]
    return [result]


def assert_unchanged(function, **changes):
    # A DataFrame lies column by column in memory, which moves the last bit of a sum.
    expected = pytest.approx(numbers_in(call(function)), rel=1e-12)
    assert numbers_in(call(function, **changes)) == expected


def refusal(function, **changes):
    """Give the message's first line. The second is the remedy."""
    with pytest.raises(stats.InvalidArgumentError) as caught:
        call(function, **changes)
    fault, remedy = str(caught.value).split("\n")
    assert remedy
    return fault


def spoilt(values, bad):
    return [values[0], bad, *values[2:]]


def shuffled_index(values):
    return pd.Series(values, index=np.random.default_rng(1).permutation(len(values)))


def test_every_public_name_that_takes_data_is_tried():
    results = {"Anova", "Difference", "Estimate", "InvalidArgumentError", "NotEstimableError"}
    assert set(stats.__all__) - results == CALLS.keys()


def test_integer_labels_give_the_right_figures():
    labels, scores = LABELS.astype(int).tolist(), SCORES.tolist()
    assert stats.delong(labels, labels).value == 1
    for ours, theirs in [
        (stats.delong, roc_auc_score),
        (stats.average_precision, average_precision_score),
        (stats.brier, brier_score_loss),
    ]:
        assert ours(labels, scores).value == pytest.approx(theirs(labels, scores))


@pytest.mark.parametrize(("function", "name"), ARRAYS)
def test_any_container_is_read_by_position(function, name):
    values = CALLS[function][name]
    forms = [values.tolist(), tuple(values), values.astype(object), np.ma.array(values)]
    if values.ndim == 1:
        series = shuffled_index(values)
        forms += [series, series.rename(str), series.convert_dtypes(), series.astype("category")]
    if values.ndim == 2:
        forms += [pd.DataFrame(values), pd.DataFrame(values).convert_dtypes()]
    for form in forms:
        assert_unchanged(function, **{name: form})


@pytest.mark.parametrize(("function", "name"), BINARY)
def test_labels_may_be_zeros_and_ones_of_any_type(function, name):
    for dtype in ("int64", "uint8", "float32", "Int8", "Float64", "boolean", "int8[pyarrow]"):
        labels = shuffled_index(CALLS[function][name].astype(int)).astype(dtype)
        assert_unchanged(function, **{name: labels})


def test_scores_may_be_ratings_or_decimals():
    assert stats.delong([0, 0, 1, 1], np.array([1, 3, 3, 5], np.uint8)).value == 0.875
    assert_unchanged("brier", scores=[Decimal(str(score)) for score in SCORES])


def test_a_half_precision_score_of_one_has_a_logit():
    scores = np.array(spoilt(SCORES, 1), np.float16)
    assert np.isfinite(numbers_in(call("calibration_slope", scores=scores))).all()


@pytest.mark.parametrize("function", BY_PATIENT)
def test_patient_ids_may_be_text_or_any_numbers(function):
    text = [f"P{number:02}" for number in PATIENTS]
    for ids in (
        text,
        np.array(text),
        shuffled_index(text),
        pd.Categorical(text, categories=["unused", *sorted(set(text))]),
        PATIENTS.astype(float),
        PATIENTS.astype(np.uint64),
        PATIENTS - 100,
        PATIENTS + 10**15,
        [int(number) + 2**63 if number else 0 for number in PATIENTS],
        [str(number + 10) if number > 9 else int(number) for number in PATIENTS],
    ):
        assert_unchanged(function, patients=ids)


def test_record_numbers_take_no_more_memory_than_small_ones():
    tracemalloc.start()
    try:
        call("delong", patients=PATIENTS + 20_000_000)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_arrays_that_are_already_right_are_neither_copied_nor_renumbered():
    given = LABELS, SCORES.astype(np.float32), PATIENTS * 1000
    assert all(a is b for a, b in zip(as_labelled_scores(*given), given, strict=True))


def test_a_refusal_is_an_input_error_that_is_not_taken_for_a_lack_of_data():
    assert issubclass(stats.InvalidArgumentError, InputError)
    assert issubclass(stats.InvalidArgumentError, ValueError)
    assert not issubclass(stats.InvalidArgumentError, stats.NotEstimableError)


MISSING = "the value is missing (NaN, None or NA)."


@pytest.mark.parametrize(("function", "name"), BINARY)
def test_other_labels_are_refused(function, name):
    for bad, fault in [
        (2, "2 is not 0 or 1."),
        (-1, "-1 is not 0 or 1."),
        (0.5, "0.5 is not 0 or 1."),
        ("yes", '"yes" is not a number.'),
        (np.nan, MISSING),
        (None, MISSING),
    ]:
        assert refusal(function, **{name: spoilt(LABELS, bad)}) == f"{name}, position 1: {fault}"


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([True, None, False], dtype="boolean"),
        np.ma.array([1, 1, 0], mask=[0, 1, 0]),
    ],
)
def test_an_unknown_label_is_refused_with_the_remedy_of_leaving_it_out(labels):
    message = r"labels, position 1: the value is missing.*\n.*leave out the films where it is unk"
    with pytest.raises(stats.InvalidArgumentError, match=message):
        stats.delong(labels, [0.9, 0.5, 0.1])


@pytest.mark.parametrize(("function", "name"), SCORE_LIKE)
def test_scores_that_are_not_finite_numbers_are_refused(function, name):
    faults = [(np.nan, MISSING), (pd.NA, MISSING), ("0.3", '"0.3" is not a number.')]
    faults.append((np.inf, "inf is not finite."))
    if name != "lesion_scores":
        faults.append((-np.inf, "-inf is not finite."))
    for bad, fault in faults:
        scores = spoilt(CALLS[function][name], bad)
        assert refusal(function, **{name: scores}) == f"{name}, position 1: {fault}"


@pytest.mark.parametrize("function", BY_PATIENT)
def test_a_missing_patient_id_is_refused(function):
    text = PATIENTS.astype(str).tolist()
    for ids, fault in [
        (spoilt(text, None), MISSING),
        (spoilt(text, np.nan), MISSING),
        (spoilt(PATIENTS, np.nan), MISSING),
        (pd.Categorical(spoilt(text, None)), MISSING),
        (pd.array(spoilt(PATIENTS, None), "Int64"), MISSING),
        (spoilt(text, " "), '" " is blank.'),
        (spoilt(PATIENTS, -1), "-1 is pandas' code for a missing id."),
    ]:
        assert refusal(function, patients=ids) == f"patients, position 1: {fault}"


@pytest.mark.parametrize(("function", "name"), FLAT)
def test_a_table_or_a_single_value_is_refused_for_a_column(function, name):
    values = CALLS[function][name]
    column = values[:, None]
    assert refusal(function, **{name: column}).startswith(f"{name} has shape {column.shape}")
    assert refusal(function, **{name: 1}) == f"{name} is of type int."
    assert refusal(function, **{name: [1, [0, 1]]}) == f"{name} has rows of unequal length."


@pytest.mark.parametrize(
    ("function", "name"),
    [
        pair
        for pair in ARRAYS
        if pair[0] not in ("Jackknife", "dbm", "holm", "readers_minus_standalone")
    ],
)
def test_unequal_lengths_are_refused(function, name):
    values = CALLS[function][name]
    fault = refusal(function, **{name: values[:1]})
    assert name in fault
    assert f"length 1, against {len(values)} " in fault or f"{len(values)}, against 1 " in fault


@pytest.mark.parametrize(
    ("function", "changes", "fault"),
    [
        ("afroc", {"figure": "froc"}, 'figure is "froc".'),
        ("afroc", {"marks": [1]}, "marks is of type list, not Marks."),
        ("afroc", {"patients": [1]}, "patients has length 1, against 40 for marks.films."),
        ("afroc", {"weights": [1, -1]}, "weights, position 1: -1.0 is not a weight."),
        ("afroc", {"weights": [np.nan]}, f"weights, position 0: {MISSING}"),
        ("afroc", {"weights": [0, 0]}, "weights are all 0."),
        ("calibration_curve", {"bins": 0}, "bins is 0."),
        ("clopper_pearson", {"successes": 11}, "successes is 11, above a count of 10."),
        ("clopper_pearson", {"successes": -1}, "successes is -1."),
        ("clopper_pearson", {"successes": 0.3}, "successes is 0.3."),
        ("clopper_pearson", {"count": np.nan}, "count is nan."),
        ("dbm", {"design": "rrrc"}, 'design is "rrrc".'),
        ("dbm", {"pseudovalues": PSEUDOVALUES[0]}, "pseudovalues has shape (3, 8)."),
        ("dbm", {"pseudovalues": [[[1]], [[1, 0]]]}, "pseudovalues has rows of unequal length."),
        (
            "dbm",
            {"pseudovalues": [[[1, np.inf]]]},
            "pseudovalues, position 0, 0, 1: inf is not finite.",
        ),
        ("froc_curve", {"marks": None}, "marks is of type NoneType, not Marks."),
        ("holm", {"p_values": [0.1, 5.0]}, "p_values, position 1: 5.0 is not a p-value."),
        ("holm", {"p_values": [-0.1]}, "p_values, position 0: -0.1 is not a p-value."),
        ("holm", {"p_values": ["<0.001"]}, 'p_values, position 0: "<0.001" is not a number.'),
        ("Jackknife", {"value": "0.5"}, 'value is "0.5".'),
        ("Marks", {"films": 2.5}, "films is 2.5."),
        ("Marks", {"false_films": [40]}, "false_films, position 0: 40 is not a film's number."),
        ("Marks", {"false_films": [-1]}, "false_films, position 0: -1 is not a film's number."),
        ("Marks", {"false_films": [0.5]}, "false_films, position 0: 0.5 is not a film's number."),
        ("Marks", {"false_films": [True]}, "false_films, position 0: True is not a film's number."),
        ("match_marks", {"iou": 50}, "iou is 50."),
        ("match_marks", {"films": 1}, "lesion_films, position 1: 1 is not a film's number."),
        ("match_marks", {"mark_boxes": [0, 0, 5, 5]}, "mark_boxes has shape (4,)."),
        ("match_marks", {"mark_boxes": [[0, 0, 5]]}, "mark_boxes has shape (1, 3)."),
        ("match_marks", {"mark_boxes": [[0, 0, None, 5]]}, f"mark_boxes, position 0, 2: {MISSING}"),
        (
            "match_marks",
            {"lesion_boxes": [[30, 30, 5, 5]]},
            "lesion_boxes, position 0: [30.0, 30.0, 5.0, 5.0] ends before it starts.",
        ),
        ("paired_jackknife", {"first": AUC}, "first is of type Estimate, not Jackknife."),
        (
            "paired_jackknife",
            {"second": stats.afroc(MARKS, patients=PATIENTS)},
            "second has length 20, against 40 for first.",
        ),
        ("positives_for_floor", {"floor": "0.75"}, 'floor is "0.75".'),
        ("positives_for_margin", {"power": None}, "power is None."),
        (
            "readers_minus_standalone",
            {"standalone": [0.5]},
            "standalone has shape (1,), against 8 cases for readers.",
        ),
        ("sensitivity_at", {"marks": {}}, "marks is of type dict, not Marks."),
        ("sensitivity_at", {"rate": -1}, "rate is -1."),
        ("sensitivity_at", {"rate": np.inf}, "rate is inf."),
        ("sensitivity_at_specificity", {"specificity": 90}, "specificity is 90."),
        ("sensitivity_at_specificity", {"specificity": np.nan}, "specificity is nan."),
        ("threshold_for_sensitivity", {"target": -0.1}, "target is -0.1."),
        ("threshold_for_sensitivity", {"target": "0.9"}, 'target is "0.9".'),
        ("unpaired_delong", {"first": 0.8}, "first is of type float, not Estimate."),
        ("unpaired_delong", {"sizes": 70}, "sizes is 70."),
        ("unpaired_delong", {"sizes": (30, 0)}, "sizes, position 1, is 0."),
    ],
)
def test_other_arguments_are_refused_by_name(function, changes, fault):
    assert refusal(function, **changes) == fault


@pytest.mark.parametrize(
    "estimate",
    [
        *(
            partial(call, function, **{name: [] for owner, name in ARRAYS if owner == function})
            for function, name in BINARY
            if function != "mcnemar"
        ),
        partial(stats.clopper_pearson, 0, 0),
        partial(stats.dbm, [[[]], [[]]]),
        partial(stats.afroc, stats.Marks(0, [], [], [], []), patients=[], weights=[]),
        partial(stats.sensitivity_at, MARKS.where([0] * FILMS), 1, patients=PATIENTS[:0]),
    ],
)
def test_an_empty_subgroup_is_not_estimable_rather_than_refused(estimate):
    with pytest.raises(stats.NotEstimableError):
        estimate()


def test_empty_lists_stand_for_no_marks_or_no_lesions():
    silent = call("match_marks", mark_films=[], mark_boxes=[], mark_scores=[])
    assert silent.lesion_scores.tolist() == [-np.inf, -np.inf]
    assert stats.afroc(silent, "wafroc1").value == 0.5
    healthy = call("match_marks", lesion_films=[], lesion_boxes=[])
    assert healthy.false_scores.tolist() == [0.3, 0.9]


def test_unsigned_corners_do_not_wrap_round():
    boxes = {name: BOXES[name].astype(np.uint8) for name in ("lesion_boxes", "mark_boxes")}
    assert call("match_marks", **boxes).lesion_scores.tolist() == [0.9, -np.inf]


def test_marks_are_kept_by_zeros_and_ones():
    assert numbers_in(MARKS.where(LABELS.astype(int))) == numbers_in(MARKS.where(LABELS))
    with pytest.raises(stats.InvalidArgumentError, match="kept has length 2, against 40"):
        MARKS.where([1, 0])


def test_marks_can_be_replaced_and_pickled():
    assert pickle.loads(pickle.dumps(replace(MARKS, films=41))).films == 41


def test_a_figure_may_be_spelt_as_in_the_literature():
    assert_unchanged("afroc", figure="wAFROC")


def test_a_standalone_system_may_be_a_table_of_one_reader():
    assert_unchanged("readers_minus_standalone", standalone=PSEUDOVALUES[1, :1])


def test_holm_takes_any_missing_value_for_no_test():
    for p_values in ([0.01, None, 0.04], pd.array([0.01, None, 0.04], "Float64")):
        np.testing.assert_equal(stats.holm(p_values), [0.02, np.nan, 0.04])


def test_a_jackknife_of_too_few_cases_passes_through_as_nan():
    alone = stats.afroc(stats.Marks(3, [0], [0.9], [1], [0.2]))
    assert np.isnan(stats.dbm([[alone.pseudovalues]] * 2).p_value)
    assert np.isnan(stats.paired_jackknife(alone, alone).se)
