import pandas as pd
import pytest

from cxrgate.data.cohort import Cohort
from cxrgate.data.tables import BOXES, TRUTH, conform
from cxrgate.datasets.validation import validate
from cxrgate.errors import InputError


def cohort(ids=("a", "b"), labels=(1, 0), box=("a", "mass", 0, 0, 100, 50)):
    images = pd.DataFrame({"image_id": ids, "path": ids, "width": 100, "height": 50})
    truth = [(image_id, "mass", label) for image_id, label in zip(ids, labels, strict=True)]
    return Cohort(images, conform(truth, TRUTH), conform([box], BOXES))


def test_a_sound_cohort_passes_with_a_report_that_names_nobody():
    report = validate(cohort(ids=("a", "secret")), origin="site")
    assert len(report.passed) == 10
    assert "secret" not in report.model_dump_json()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"ids": (), "labels": ()}, "no usable films"),
        ({"ids": ("a", "a")}, 'image_id "a" is listed more than once'),
        ({"labels": (None, None)}, "every label is empty"),
        ({"labels": (1, 2)}, 'label of "b" is 2'),
        ({"box": ("c", "mass", 0, 0, 9, 9)}, "belongs to no listed film"),
        ({"box": ("a", "mass", 20, 20, 9, 30)}, "has no area"),
        ({"box": ("a", "mass", 0, 0, 60, 60)}, r"\(0, 0, 60, 60\) .* outside its film of 100 x 50"),
        ({"box": ("a", "mass", 0.5, 0.5, 0.2, 0.1)}, "in fractions of the film"),
        ({"ids": ("07", "b"), "box": ("7", "mass", 0, 0, 9, 9)}, "\n.*lost their leading zeros"),
        ({"labels": (2, 2)}, 'The films are "a", "b"'),
        ({"box": ("a", "mass", -3, 0, 9, 9)}, "outside its film"),
        ({"box": ("b", "mass", 0, 0, 9, 9)}, "label, which is 0"),
        ({"box": ("a", "nodule", 0, 0, 9, 9)}, "label, which is unknown"),
    ],
)
def test_each_fault_gets_its_own_message(fault, message):
    with pytest.raises(InputError, match=f"site: .*{message}"):
        validate(cohort(**fault), origin="site")
