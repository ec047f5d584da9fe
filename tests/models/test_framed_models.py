"""Models that ask for a crop, padding or stored values, on films with one bright block."""

import numpy as np
import pandas as pd
import pytest

import cxrgate
from cxrgate.audit.figures import PARTS, SURROUND
from cxrgate.audit.transplants import dissector, transplanted
from cxrgate.datasets.pixels import ImageDataset, PixelStore
from cxrgate.errors import InputError
from cxrgate.imaging.framing import FITS, Framing
from cxrgate.models.predict import predict_dataset
from cxrgate.stats.geometry import box_around
from tests.support import ingest_from, write_dicom

CORNERS = ["x_min", "y_min", "x_max", "y_max"]
# By the film's height and width.
BLOCKS = {(128, 256): (72, 24, 104, 56), (256, 128): (88, 152, 120, 184)}


def find_the_block(images):
    masks = images > 0.6
    boxes = [[[*box_around(mask), 1, 0]] for mask in masks]
    return cxrgate.ModelOutput(images.mean(axis=(1, 2)), boxes, masks[:, None, 2::4, 2::4])


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("oblong"), []
    for number, (shape, (left, top, right, bottom)) in enumerate(BLOCKS.items()):
        stored = np.random.default_rng(number).integers(1200, size=shape)
        stored[top:bottom, left:right] = 4000
        write_dicom(folder / f"{number}.dcm", stored)
        rows.append({"path": f"{number}.dcm", "patient_id": number, "mass": 1})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    boxes = pd.DataFrame(BLOCKS.values(), columns=CORNERS)
    boxes.assign(image_id=["0.dcm", "1.dcm"], finding="mass").to_csv(
        folder / "boxes.csv", index=False
    )
    return ingest_from(folder, findings=["mass"], boxes={"sheet": "boxes.csv"})


@pytest.mark.parametrize("fit", FITS)
def test_boxes_and_heat_maps_land_on_the_source_film(cohort, tmp_path, fit):
    model = cxrgate.from_function(
        find_the_block, findings=["mass"], size=128, fit=fit, values="stored"
    )
    served = cxrgate.predict(model, cohort, heat_maps=True)
    blocks = np.array(list(BLOCKS.values()))
    assert served.detections[CORNERS].to_numpy() == pytest.approx(blocks, abs=1)
    for (heat,), (height, width), block in zip(served.heat_maps, BLOCKS, blocks, strict=True):
        hot = np.array(box_around(heat > 0.5)) / len(heat) * ([width, height] * 2)
        assert hot == pytest.approx(block, abs=4)

    studied = predict_dataset(
        model, ImageDataset.packed(cohort, PixelStore(tmp_path), model.framing)
    )
    assert studied.predictions.scores["score"].tolist() == served.scores["score"].tolist()
    assert np.array_equal(studied.heat_maps, served.heat_maps)
    audit = cxrgate.audit_model(model, cohort).set_index("metric")
    assert audit.loc["pointing_game", "estimate"] == 1


def test_a_box_is_cut_off_where_the_padding_begins():
    whole = np.array([[0.0, 0, 8, 8]])
    assert Framing(8, "pad").boxes_on_film(whole, 60, 40).tolist() == [[0, 0, 60, 40]]
    assert Framing(8, "crop").boxes_on_film(whole, 60, 40).tolist() == [[10, 0, 50, 40]]


@pytest.mark.parametrize("fit", ["crop", "pad"])
def test_transplants_find_the_lesion_and_the_chest_where_the_framing_put_them(
    cohort, tmp_path, fit
):
    films = ImageDataset.packed(cohort, PixelStore(tmp_path), Framing(128, fit, "stored"))
    own, donor = map(dissector(films), (0, 1))
    assert own.lesions[own.pixels > 0.6].all()
    assert own.lesions.sum() < 2.5 * (own.pixels > 0.6).sum()
    # The wide film's padding is no chest, and its crop has chest from side to side.
    assert own.chest[20, 64] == own.chest[64, 0] == (fit == "crop")
    unchanged = transplanted(own, dict.fromkeys(PARTS, own), np.uint16)
    assert unchanged == pytest.approx(films.pixels([0])[0], abs=1)
    swapped = transplanted(own, {SURROUND: donor}, np.uint16)
    assert swapped[64, 64] == unchanged[64, 64]
    assert (swapped != unchanged).any()


def test_an_unknown_fit_is_refused():
    with pytest.raises(InputError, match="`fit` is 'centre'"):
        cxrgate.from_function(find_the_block, findings=["mass"], size=8, fit="centre")
