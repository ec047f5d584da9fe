import pandas as pd

from cxrgate.report.plots import Plotter
from cxrgate.study.config import StudyConfig
from cxrgate.study.paper import series_of
from tests.support import ROOT, changed_model, tiny_model


def test_the_papers_eleven_models_lie_on_three_curves():
    series = series_of(StudyConfig.load(ROOT / "pipelines/paper/params.yaml").models)
    lengths = {name: len(members) for name, members in series.items()}
    assert lengths == {"chexnet": 5, "chexnet + chexpert": 1, "chexdet": 5}


def test_fewer_films_fewer_boxes_and_another_network_are_never_one_curve():
    changes = {
        "all": {},
        "films": {"fraction": 0.2},
        "boxes": {"box_fraction": 0.4},
        "big": {"size": 96},
    }
    models = {name: changed_model(tiny_model("chexdet"), **one) for name, one in changes.items()}
    assert series_of(models) == {
        "chexdet": ["all", "films"],
        "chexdet, fewer boxes only": ["all", "boxes"],
        "chexdet, as big": ["big"],
    }


def test_a_trends_panels_keep_the_findings_order_and_its_lines_run_left_to_right():
    rows = [("nodule", 100), ("effusion", 100), ("effusion", 20), ("nodule", 20)]
    points = pd.DataFrame(rows, columns=["finding", "x"])
    points = points.assign(model="m", estimate=0.5, ci_low=0.4, ci_high=0.6)
    panels = Plotter(["m"], "").trends(points, "", "", "").axes
    assert [panel.get_title() for panel in panels] == ["nodule", "effusion"]
    assert list(panels[0].lines[0].get_xdata()) == [20, 100]
