from cxrgate.config.study import Study
from cxrgate.dossier.paper import series_of
from tests.support import ROOT, tiny_model


def test_the_papers_eleven_models_lie_on_three_curves():
    series = series_of(Study.load(ROOT / "pipelines/paper/params.yaml").models)
    lengths = {name: len(members) for name, members in series.items()}
    assert lengths == {"chexnet": 5, "chexnet + chexpert": 1, "chexdet": 5}


def test_fewer_films_fewer_boxes_and_another_network_are_never_one_curve():
    changes = {
        "all": {},
        "films": {"fraction": 0.2},
        "boxes": {"box_fraction": 0.4},
        "big": {"size": 96},
    }
    models = {name: tiny_model("chexdet").model_copy(update=one) for name, one in changes.items()}
    assert series_of(models) == {
        "chexdet": ["all", "films"],
        "chexdet, fewer boxes only": ["all", "boxes"],
        "chexdet, as big": ["big"],
    }
