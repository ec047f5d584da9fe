"""Synthetic phantoms, written as NIH's, PadChest's and CheXpert's downloads are laid out."""

import shutil

import numpy as np
import pandas as pd
from PIL import Image

from cxrgate.datasets.phantoms import write_hospital
from cxrgate.datasets.settings import PhantomConfig
from cxrgate.imaging.radiograph import read_radiograph
from tests.support import FINDINGS


def draw(folder, patients, name_of, *, bits=8):
    """Write pictures under the names given, and return their labels and boxes."""
    scratch = folder / "dicom"
    config = PhantomConfig(patients=patients, scanner="digital", marker_correlation=0)
    write_hospital(scratch, folder.name, config, seed=0)
    films, boxes = (pd.read_csv(scratch / f"{name}.csv") for name in ("labels", "boxes"))
    films["patient"] = films["patient_id"].factorize()[0] + 1
    films["name"] = list(map(name_of, films["patient"], films.index))
    for path, name in zip(films["path"], films["name"], strict=True):
        pixels = np.rint(read_radiograph(scratch / path) * (2**bits - 1)).astype(f"uint{bits}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)
    shutil.rmtree(scratch)
    films["terms"] = [[one for one in FINDINGS if film[one]] for _, film in films.iterrows()]
    films["file"] = films["name"].str.rpartition("/")[2]
    return films, boxes.merge(films[["path", "file"]], left_on="image_id", right_on="path")


def write_nih(folder, patients):
    films, boxes = draw(folder, patients, lambda patient, row: f"images/{patient:08}_{row:03}.png")
    ids = {"Image Index": films["file"], "Patient ID": films["patient"], "View Position": "PA"}
    terms = ["|".join(map(str.title, own)) or "No Finding" for own in films["terms"]]
    pd.DataFrame(ids | {"Finding Labels": terms}).to_csv(
        folder / "Data_Entry_2017.csv", index=False
    )

    rows = [
        f"{box.file},{box.finding.title()},{box.x_min},{box.y_min},"
        f"{box.x_max - box.x_min},{box.y_max - box.y_min},,,"
        for box in boxes.itertuples()
    ]
    heading = "Image Index,Finding Label,Bbox [x,y,w,h],,,"
    (folder / "BBox_List_2017.csv").write_text("\n".join([heading, *rows]))

    calls = {
        "Fracture": "NO",
        "Pneumothorax": "NO",
        "Airspace opacity": np.where(films["pneumonia"], "YES", "NO"),
        "Nodule or mass": np.where(films["nodule"], "YES", "NO"),
    }
    google = folder / "four_findings_expert_labels_test_labels.csv"
    pd.DataFrame(ids | calls).to_csv(google, index=False)


def write_padchest(folder, patients):
    films, _ = draw(folder, patients, lambda patient, row: f"0/{patient}_{row}.png", bits=16)
    terms = [[one.replace("effusion", "pleural effusion") for one in own] for own in films["terms"]]
    table = {
        "ImageID": films["file"],
        "PatientID": films["patient"],
        "Projection": "PA",
        "MethodLabel": "Physician",
        "Labels": [repr(own or ["normal"]) for own in terms],
    }
    pd.DataFrame(table).to_csv(folder / "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv")


def write_chexpert(folder, patients):
    films, _ = draw(
        folder, patients, lambda patient, row: f"train/patient{patient:05}/study{row}/view1.jpg"
    )
    columns = {
        "Cardiomegaly": "cardiomegaly",
        "Pleural Effusion": "effusion",
        "Lung Lesion": "nodule",
        "Lung Opacity": "pneumonia",
    }
    table = {"Path": "CheXpert-v1.0/" + films["name"], "Frontal/Lateral": "Frontal", "AP/PA": "AP"}
    table |= {column: np.where(films[finding], "1.0", "") for column, finding in columns.items()}
    pd.DataFrame(table).to_csv(folder / "train.csv", index=False)
