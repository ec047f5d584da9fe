"""Each data set's layout, on rows that we made up."""

import json

import pytest

from cxrgate.cohorts.config import find_reader, reader_names
from cxrgate.errors import InputError
from tests.support import ingest_from, labels_of, reasons_of, write_dicom, write_picture

NIH_HEADER = "Image Index,Finding Labels,Patient ID,Patient Age,Patient Gender,View Position"


def lay_out(folder, tables, *films):
    for name, text in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name in films:
        (write_dicom if "dc" in name or "dicom" in name else write_picture)(folder / name)
    return folder


def read(folder, reader, **options):
    return ingest_from(folder, reader, findings=None, **options)


def test_every_reader_has_its_options_listed():
    assert len({find_reader(name) for name in reader_names()}) == len(reader_names()) >= 10


@pytest.fixture
def nih(tmp_path):
    tables = {
        "Data_Entry_2017_v2020.csv": f"{NIH_HEADER}\n"
        "1_0.png,Edema|Effusion,1,50,F,PA\n2_0.png,No Finding,2,9,M,AP\n",
        "BBox_List_2017.csv": "Image Index,Finding Label,Bbox [x,y,w,h],,,\n"
        "1_0.png,Effusion,1,2,10,20\n1_0.png,Infiltrate,1,1,2,2\n",
        "train_val_list.txt": "2_0.png\n",
        "test_list.txt": "1_0.png\r\n",
        "four_findings_expert_labels_test_labels.csv": f"{NIH_HEADER},Fracture,Pneumothorax,"
        "Airspace opacity,Nodule or mass\r\n1_0.png,Effusion,001,50,F,PA,NO,YES,NO,YES\r\n",
    }
    return lay_out(tmp_path, tables, "images_001/images/1_0.png", "images_002/images/2_0.png")


def test_nih(nih):
    cohort = ingest_from(nih, "nih", official_split=True).cohort
    assert labels_of(cohort, "effusion") == [1, 0]
    assert cohort.images["view"].tolist() == ["PA", "AP"]
    assert cohort.images["split"].tolist() == ["test", "train_val"]
    assert cohort.boxes.to_numpy().tolist() == [["1_0.png", "effusion", 1, 2, 11, 22]]


def test_nih_refuses_an_unknown_term_a_twin_file_and_missing_lists(nih):
    (nih / "test_list.txt").unlink()
    with pytest.raises(InputError, match="lacks train_val_list"):
        read(nih, "nih", official_split=True)
    with pytest.raises(InputError, match="labels none of tuberculosis"):
        ingest_from(nih, "nih", findings=["tuberculosis"])
    write_picture(nih / "sample/1_0.png")
    with pytest.raises(InputError, match=r'"1_0.png" could be'):
        read(nih, "nih")
    (nih / "Data_Entry_2017_v2020.csv").write_text(f"{NIH_HEADER}\n1_0.png,Edema;Mass,1,5,F,PA\n")
    with pytest.raises(InputError, match="not a list of NIH's findings"):
        read(nih, "nih")
    with pytest.raises(InputError, match="has no table named stage_"):
        read(nih, "rsna")


def test_nih_google_keeps_nodule_and_mass_merged_and_ignores_mined_labels(nih):
    cohort = ingest_from(nih, "nih_google", findings=["effusion", "mass", "nodule"]).cohort
    assert cohort.truth.to_numpy().tolist() == [["1_0.png", "nodule_or_mass", 1]]
    assert cohort.images[["patient_id", "hospital"]].to_numpy().tolist() == [["1", "nih"]]


def test_padchest_maps_whole_terms_and_defaults_to_the_papers_subset(tmp_path):
    patient = "1234567890" * 3 + "123456789"
    rows = [
        ("PA", "Physician", "['pseudonodule', 'pericardial effusion']"),
        ("AP", "Physician", "['kyphosis', ' rib fracture', 'hydropneumothorax']"),
        ("PA", "Physician", ""),
        ("L", "Physician", "['nodule']"),
        ("PA", "RNN_model", "['nodule']"),
    ]
    table = ",ImageID,PatientID,Projection,MethodLabel,Labels,StudyDate_DICOM,PatientBirth\n"
    for n, (view, method, terms) in enumerate(rows):
        table += f'{n},{n}.png,{patient},{view},{method},"{terms}",20140915,1950.0\n'
    name = "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv"
    lay_out(tmp_path, {name: table}, *(f"0/{n}.png" for n in range(5)))

    ingested = read(tmp_path, "padchest")
    assert reasons_of(ingested) == {"0/3.png": "lateral", "0/4.png": "not selected"}
    assert labels_of(ingested.cohort, "nodule") == [0, 0, -1]
    for finding in ("effusion", "fracture", "pneumothorax"):
        assert labels_of(ingested.cohort, finding) == [0, 1, -1]
    assert ingested.cohort.images.loc[0, ["patient_id", "age"]].tolist() == [patient, "64"]
    everything = read(tmp_path, "padchest", only={}, terms={"pseudonodule": "nodule"}).cohort
    assert labels_of(everything, "nodule") == [1, 0, -1, 1]


def test_chexpert_states_its_policy_for_uncertain_and_blank(tmp_path):
    films = [f"train/patient0000{n}/study1/view1_frontal.jpg" for n in range(4)]
    cells = ["Frontal,AP,1.0", "Frontal,PA,-1.0", "Frontal,AP,", "Lateral,,1.0"]
    table = "Path,Sex,Frontal/Lateral,AP/PA,Pleural Effusion\n" + "".join(
        f"CheXpert-v1.0/{film},Female,{rest}\n" for film, rest in zip(films, cells, strict=True)
    )
    ingested = read(lay_out(tmp_path, {"train.csv": table}, *films), "chexpert")
    assert labels_of(ingested.cohort, "effusion") == [1, -1, 0]
    assert ingested.notes == ["An uncertain label (-1) is unknown, and a blank one is negative."]
    assert ingested.cohort.images.loc[1, ["patient_id", "sex"]].tolist() == ["patient00001", "F"]
    assert reasons_of(ingested) == {films[3]: "lateral"}
    other = read(tmp_path, "chexpert", uncertain="positive", blank="unknown").cohort
    assert labels_of(other, "effusion") == [1, 1, -1]


def test_rsna(tmp_path):
    table = "patientId,x,y,width,height,Target\na,,,,,0\nb,1.0,2.0,3.0,4.0,1\nb,5,5,5,5,1\n"
    lay_out(tmp_path, {"stage_2_train_labels.csv": table}, "train/a.dcm", "train/b.dcm")
    ingested = read(tmp_path, "rsna")
    assert labels_of(ingested.cohort, "pneumonia") == [0, 1]
    assert ingested.cohort.boxes.iloc[:, 2:].to_numpy().tolist() == [[1, 2, 4, 6], [5, 5, 10, 10]]
    assert ingested.cohort.rejected.empty


def test_siim_masks_run_down_the_columns_of_a_1024_pixel_frame(tmp_path):
    runs = f"{256 * 1024 + 512} 256" + " 768 256" * 511
    table = f"ImageId, EncodedPixels\n1.2.3, -1\n1.2.4, {runs}\n"
    lay_out(tmp_path, {"train-rle.csv": table}, "x/y/1.2.3.dcm", "x/z/1.2.4.dcm")
    cohort = read(tmp_path, "siim").cohort
    assert labels_of(cohort, "pneumothorax") == [0, 1]
    assert cohort.boxes.to_numpy().tolist() == [["1.2.4", "pneumothorax", 10, 15, 30, 22.5]]


def test_vindr_takes_the_majority_and_fuses_its_boxes(tmp_path):
    table = """image_id,class_name,class_id,rad_id,x_min,y_min,x_max,y_max
        a,Pleural effusion,10,R1,0,0,10,10
        a,Pleural effusion,10,R2,2,0,12,12
        a,Pleural effusion,10,R2,20,20,30,30
        a,Cardiomegaly,3,R3,5,5,25,25
        b,No finding,14,R1,,,,
        b,No finding,14,R2,,,,"""
    lay_out(tmp_path, {"train.csv": table}, "train/a.dicom", "train/b.dicom")
    cohort = read(tmp_path, "vindr").cohort
    assert labels_of(cohort, "effusion") == [1, 0]
    assert labels_of(cohort, "cardiomegaly") == [-1, 0]
    assert cohort.boxes.iloc[:, 2:].to_numpy().tolist() == [[1, 0, 11, 11], [20, 20, 30, 30]]
    assert len(read(tmp_path, "vindr", uncertain="positive").cohort.boxes) == 3
    (tmp_path / "train.csv").write_text(table.replace("Cardiomegaly", "Rib fracture"))
    with pytest.raises(InputError, match='"Rib fracture" is not a known class'):
        read(tmp_path, "vindr")


def test_coco_boxes_are_scaled_from_their_frame_to_the_file(tmp_path):
    names = ["tb/1.png", "health/1.png"]
    document = {
        "images": [{"id": n, "file_name": names[n], "width": 80, "height": 90} for n in (0, 1)],
        "categories": [{"id": 1, "name": "ActiveTuberculosis"}, {"id": 2, "name": "Tube"}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [8, 9, 40, 45]}],
    }
    tables = {"annotations/json/TBX11K_train.json": json.dumps(document)}
    lay_out(tmp_path, tables, *(f"imgs/{name}" for name in names))
    with pytest.raises(InputError, match='the category "Tube" is not a finding'):
        read(tmp_path, "coco")
    cohort = read(tmp_path, "coco", terms={"Tube": None}).cohort
    assert cohort.truth["label"].tolist() == [1, 0]
    assert cohort.boxes.iloc[0, 2:].tolist() == pytest.approx([4, 3, 24, 18])
    (tmp_path / "other.json").write_text('{"images": []}')
    with pytest.raises(InputError, match="categories: Field required"):
        read(tmp_path, "coco", sheet="other.json")


def test_a_coco_export_with_a_table_in_each_folder_is_read_whole(tmp_path):
    for part in ("train", "test"):
        images = [{"id": 0, "file_name": f"{part}.png", "width": 40, "height": 30}]
        document = {"images": images, "categories": [{"id": 1, "name": "mass"}], "annotations": []}
        lay_out(
            tmp_path, {f"{part}/_annotations.coco.json": json.dumps(document)}, f"{part}/{part}.png"
        )
    assert len(read(tmp_path, "coco").cohort.images) == 2


def test_folders_give_labels_and_a_pattern_gives_patients(tmp_path):
    films = "x/NORMAL/p1_a.png", "x/NORMAL/p1_b.png", "x/viral/p2.png"
    lay_out(tmp_path, {"x/NORMAL/.DS_Store": "", "x/viral/Thumbs.db": ""}, *films)
    with pytest.raises(InputError, match='"viral" is neither a finding nor "normal"'):
        read(tmp_path, "folders")
    options = {"classes": {"Viral": ["pneumonia"]}, "patient_pattern": r"p\d"}
    cohort = read(tmp_path, "folders", **options).cohort
    assert cohort.images["patient_id"].tolist() == ["p1", "p1", "p2"]
    assert labels_of(cohort, "pneumonia") == [0, 0, 1]
    assert labels_of(cohort, "effusion") == []
    with pytest.raises(InputError, match="does not match"):
        read(tmp_path, "folders", **options | {"patient_pattern": "p1"})
