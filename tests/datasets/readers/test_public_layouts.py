"""Each data set's layout, on rows that we made up."""

import json

import pytest

from cxrgate.data.test_set import TestSet
from cxrgate.datasets.reader import find_reader, reader_names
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
    ingested = ingest_from(nih, "nih", official_split=True)
    cohort = ingested
    assert ingested.facts.is_mined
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
    cohort = ingest_from(nih, "nih_google", findings=["effusion", "mass", "nodule"])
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
    assert labels_of(ingested, "nodule") == [0, 0, -1]
    for finding in ("effusion", "fracture", "pneumothorax"):
        assert labels_of(ingested, finding) == [0, 1, -1]
    assert ingested.images.loc[0, ["patient_id", "age"]].tolist() == [patient, "64"]
    everything = read(tmp_path, "padchest", only={}, terms={"pseudonodule": "nodule"})
    assert labels_of(everything, "nodule") == [1, 0, -1, 1]
    assert everything.facts.is_mined
    assert not ingested.facts.is_mined


def test_chexpert_states_its_policy_for_uncertain_and_blank(tmp_path):
    films = [f"train/patient0000{n}/study1/view1_frontal.jpg" for n in range(4)]
    cells = ["Frontal,AP,1.0", "Frontal,PA,-1.0", "Frontal,AP,", "Lateral,,1.0"]
    table = "Path,Sex,Frontal/Lateral,AP/PA,Pleural Effusion\n" + "".join(
        f"CheXpert-v1.0/{film},Female,{rest}\n" for film, rest in zip(films, cells, strict=True)
    )
    ingested = read(lay_out(tmp_path, {"train.csv": table}, *films), "chexpert")
    assert labels_of(ingested, "effusion") == [1, -1, 0]
    assert ingested.notes == [
        "An uncertain label (-1) is unknown, and a blank one is negative.",
        "Its publisher mined labels from reports with a program.",
    ]
    assert ingested.images.loc[1, ["patient_id", "sex"]].tolist() == ["patient00001", "F"]
    assert reasons_of(ingested) == {films[3]: "lateral"}
    other = read(tmp_path, "chexpert", uncertain="positive", blank="unknown")
    assert labels_of(other, "effusion") == [1, 1, -1]


def test_rsna(tmp_path):
    table = "patientId,x,y,width,height,Target\na,,,,,0\nb,1.0,2.0,3.0,4.0,1\nb,5,5,5,5,1\n"
    lay_out(tmp_path, {"stage_2_train_labels.csv": table}, "train/a.dcm", "train/b.dcm")
    ingested = read(tmp_path, "rsna")
    assert labels_of(ingested, "pneumonia") == [0, 1]
    assert ingested.boxes.iloc[:, 2:].to_numpy().tolist() == [[1, 2, 4, 6], [5, 5, 10, 10]]
    assert ingested.rejected.empty


def test_siim_masks_run_down_the_columns_of_a_1024_pixel_frame(tmp_path):
    runs = f"{256 * 1024 + 512} 256" + " 768 256" * 511
    table = f"ImageId, EncodedPixels\n1.2.3, -1\n1.2.4, {runs}\n"
    lay_out(tmp_path, {"train-rle.csv": table}, "x/y/1.2.3.dcm", "x/z/1.2.4.dcm")
    cohort = read(tmp_path, "siim")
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
    cohort = read(tmp_path, "vindr")
    assert labels_of(cohort, "effusion") == [1, 0]
    assert labels_of(cohort, "cardiomegaly") == [-1, 0]
    assert cohort.boxes.iloc[:, 2:].to_numpy().tolist() == [[1, 0, 11, 11], [20, 20, 30, 30]]
    assert len(read(tmp_path, "vindr", uncertain="positive").boxes) == 3
    (tmp_path / "train.csv").write_text(table.replace("Cardiomegaly", "Stent"))
    with pytest.raises(InputError, match='"Stent" is not a known class'):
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
    cohort = read(tmp_path, "coco", terms={"Tube": None})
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
    assert len(read(tmp_path, "coco").images) == 2


def test_folders_give_labels_and_a_pattern_gives_patients(tmp_path):
    films = "x/NORMAL/p1_a.png", "x/NORMAL/p1_b.png", "x/viral/p2.png"
    lay_out(tmp_path, {"x/NORMAL/.DS_Store": "", "x/viral/Thumbs.db": ""}, *films)
    with pytest.raises(InputError, match='"viral" is neither a finding nor "normal"'):
        read(tmp_path, "folders")
    options = {"classes": {"Viral": ["pneumonia"]}, "patient_pattern": r"p\d"}
    cohort = read(tmp_path, "folders", **options)
    assert cohort.images["patient_id"].tolist() == ["p1", "p1", "p2"]
    assert labels_of(cohort, "pneumonia") == [0, 0, 1]
    assert labels_of(cohort, "effusion") == []
    with pytest.raises(InputError, match="does not match"):
        read(tmp_path, "folders", **options | {"patient_pattern": "p1"})


def test_padchests_films_that_say_nothing_of_findings_are_unknown(tmp_path):
    lists = ["'unchanged'", "'exclude', ' suboptimal study'", "", "'normal'", "'unchanged', 'mass'"]
    table = "ImageID,PatientID,Projection,MethodLabel,Labels\n" + "".join(
        f'{n}.png,{n},PA,Physician,"[{terms}]"\n' for n, terms in enumerate(lists)
    )
    name = "PADCHEST_chest_x_ray_images_labels_160K.csv"
    lay_out(tmp_path, {name: table}, *(f"{n}.png" for n in range(5)))
    assert labels_of(read(tmp_path, "padchest"), "mass") == [-1, -1, -1, 0, 1]


@pytest.mark.parametrize("by_study", [False, True])
def test_chexperts_test_table_takes_views_from_file_names(tmp_path, by_study):
    studies = [f"test/patient{n}/study1" for n in (1, 2)]
    films = [f"{study}/view1_frontal.jpg" for study in studies]
    films.append(f"{studies[1]}/view2_lateral.jpg")
    name, key, names = (
        ("groundtruth", "Study", studies) if by_study else ("test_labels", "Path", films)
    )
    table = f"{key},Pleural Effusion\n" + "".join(f"{one},{int('t2' in one)}\n" for one in names)
    ingested = read(lay_out(tmp_path, {f"{name}.csv": table}, *films), "chexpert")
    assert labels_of(ingested, "effusion") == [0, 1]
    assert reasons_of(ingested) == {films[2]: "lateral"}
    assert not ingested.facts.is_mined


def test_mimic_gives_each_frontal_film_its_studys_labels(tmp_path):
    rows = ["a,1,51,PA,", "b,1,51,LL,", "c,2,52,,lateral", "d,2,52,,antero-posterior", "e,3,53,AP,"]
    tables = {
        "mimic-cxr-2.0.0-metadata.csv": "dicom_id,subject_id,study_id,ViewPosition,"
        "ViewCodeSequence_CodeMeaning\n" + "\n".join(rows),
        "mimic-cxr-2.0.0-chexpert.csv": "subject_id,study_id,Pleural Effusion,Edema\n"
        "2,52,-1.0,1.0\n1,51,1.0,\n",
        "mimic-cxr-2.0.0-split.csv": "dicom_id,split\na,train\nb,train\nc,validate\nd,validate\n",
        "mimic-cxr-2.1.0-test-set-labeled.csv": "study_id,Airspace Opacity\n53,1.0\n",
    }
    lay_out(tmp_path, tables, *(f"files/p10/{name}.jpg" for name in "abcde"))
    ingested = read(tmp_path, "mimic", official_split=True)
    columns = ["image_id", "patient_id", "view", "split"]
    assert ingested.images[columns].to_numpy().tolist() == [
        ["a", "1", "PA", "train"],
        ["d", "2", "AP", "validation"],
    ]
    assert labels_of(ingested, "effusion") == [1, -1]
    assert labels_of(ingested, "edema") == [0, 1]
    assert any("left out: 1." in note for note in ingested.notes)
    by_hand = read(tmp_path, "mimic", sheet="mimic-cxr-2.1.0-test-set-labeled.csv")
    assert by_hand.truth.to_numpy().tolist() == [["e", "lung_opacity", 1]]
    assert ingested.facts.is_mined
    assert not by_hand.facts.is_mined
    (tmp_path / "mimic-cxr-2.0.0-metadata.csv").unlink()
    with pytest.raises(InputError, match=r"has no mimic-cxr-2\.0\.0-metadata"):
        read(tmp_path, "mimic")


def test_vindrs_calls_give_the_labels_and_its_annotations_the_boxes(tmp_path):
    tables = {
        "annotations/image_labels_train.csv": "image_id,rad_id,Rib fracture,Clavicle fracture,"
        "Tuberculosis,No finding\na,R1,1,0,1,0\na,R2,0,1,0,0\na,R3,0,0,0,1\n",
        "annotations/annotations_train.csv": "image_id,rad_id,class_name,x_min,y_min,x_max,y_max\n"
        "a,R1,Rib fracture,2,2,9,9\na,R3,No finding,,,,\n",
        "annotations/image_labels_test.csv": "image_id,Rib fracture,Tuberculosis,Other disease\n"
        "b,0,1,0\n",
    }
    cohort = read(lay_out(tmp_path, tables, "train/a.dicom", "test/b.dicom"), "vindr")
    assert labels_of(cohort, "fracture") == [1, 0]
    assert labels_of(cohort, "tuberculosis") == [-1, 1]
    assert labels_of(cohort, "effusion") == []
    assert cohort.boxes.to_numpy().tolist() == [["a", "fracture", 2, 2, 9, 9]]


def test_googles_own_folder_is_told_from_the_other_set_beside_it(nih):
    (nih / "four_findings_expert_labels").mkdir()
    flat = nih / "four_findings_expert_labels_test_labels.csv"
    flat.rename(nih / "four_findings_expert_labels/test_labels.csv")
    lay_out(nih, {"all_findings_expert_labels/test_labels.csv": "Image ID\nx\n"})
    assert labels_of(read(nih, "nih_google"), "pneumothorax") == [1]


def coco(*names, bbox=(4, 4, 9, 9), categories=({"id": 1, "name": "mass"},)):
    images = [{"id": n, "file_name": one, "width": 40, "height": 30} for n, one in enumerate(names)]
    marks = [{"image_id": 0, "category_id": 1, "bbox": bbox}]
    return json.dumps({"images": images, "categories": categories, "annotations": marks})


@pytest.mark.parametrize("films", ["{}/1.png", "images/{}/1.png"])
def test_coco_is_found_as_coco_and_cvat_lay_it_out(tmp_path, films):
    tables = {f"annotations/instances_{part}.json": coco("1.png") for part in ("Train", "Val")}
    paths = [films.format(part) for part in ("Train", "Val")]
    lay_out(tmp_path, tables | {"annotations/captions_Train.json": "{}"}, *paths)
    cohort = read(tmp_path, "coco")
    assert cohort.images["path"].tolist() == cohort.boxes["image_id"].tolist() == paths


def test_roboflows_parent_category_is_no_finding_and_its_copies_are_one_patient(tmp_path):
    names = [f"a_png.rf.{digit * 32}.png" for digit in "01"]
    categories = [
        {"id": 0, "name": "lesions", "supercategory": "none"},
        {"id": 1, "name": "mass", "supercategory": "lesions"},
    ]
    tables = {"train/_annotations.coco.json": coco(*names, categories=categories)}
    cohort = read(lay_out(tmp_path, tables, *(f"train/{one}" for one in names)), "coco")
    assert labels_of(cohort, "mass") == [1, 0]
    assert cohort.images["patient_id"].nunique() == 1


def test_coco_refuses_fractions_and_takes_no_mask_for_its_film(tmp_path):
    lay_out(tmp_path, {"annotations.json": coco("1.png")}, "images/1.png", "masks/1.png")
    assert read(tmp_path, "coco").images["path"].tolist() == ["images/1.png"]
    lay_out(tmp_path, {"annotations.json": coco("1.png", bbox=(0.1, 0.1, 0.5, 0.5))})
    with pytest.raises(InputError, match="in fractions of the film"):
        read(tmp_path, "coco")


def test_masks_beside_images_are_listed_and_not_labelled(tmp_path):
    masks = ["Mass/masks/1.png", "Mass/lung masks/1.png", "Normal/2_mask.png"]
    ingested = read(lay_out(tmp_path, {}, "Mass/images/1.png", "Normal/2.png", *masks), "folders")
    assert ingested.images["path"].tolist() == ["Mass/images/1.png", "Normal/2.png"]
    assert set(reasons_of(ingested)) == set(masks)
    assert "Files that are named as masks, and so left out: 3." in ingested.notes


def test_a_blank_chexpert_finding_follows_the_kinds_of_it(tmp_path):
    header = (
        "Path,Lung Opacity,Consolidation,Edema,Pneumonia,Enlarged Cardiomediastinum,Cardiomegaly"
    )
    rows = [",,,,,", ",,1.0,,,1.0", ",-1.0,,,,-1.0", ",,,1.0,,0.0", "0.0,1.0,,,0.0,1.0", ",1,,1,,"]
    films = [f"train/patient{n}/study1/view1_frontal.jpg" for n in range(len(rows))]
    table = "\n".join([header, *map(",".join, zip(films, rows, strict=True))])
    cohort = read(lay_out(tmp_path, {"train.csv": table}, *films), "chexpert")
    assert labels_of(cohort, "lung_opacity") == [0, 1, -1, -1, 0, 1]
    assert labels_of(cohort, "consolidation") == [0, 0, -1, -1, 1, 1]
    assert labels_of(cohort, "enlarged_cardiomediastinum") == [0, 1, -1, 0, 0, 0]
    assert labels_of(cohort, "edema") == [0, 1, 0, 0, 0, 0]


def test_padchests_rib_and_oblique_views_are_set_aside(tmp_path):
    table = "ImageID,PatientID,Projection,MethodLabel,Labels\n" + "".join(
        f"{view}.png,{view},{view},Physician,['normal']\n"
        for view in ("AP_horizontal", "COSTAL", "EXCLUDE")
    )
    tables = {"PADCHEST_chest_x_ray_images_labels_160K.csv": table}
    lay_out(tmp_path, tables, "AP_horizontal.png", "COSTAL.png", "EXCLUDE.png")
    reasons = reasons_of(read(tmp_path, "padchest", only={}))
    assert reasons == dict.fromkeys(["COSTAL.png", "EXCLUDE.png"], "other projection")


def nodule_document(images, annotations):
    categories = [{"id": 0, "name": "Nodule"}]
    annotations = [{"image_id": 0, "category_id": 0} | mark for mark in annotations]
    images = [{"id": number} | image for number, image in enumerate(images)]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


@pytest.mark.parametrize(
    ("attributes", "corners"),
    [
        ({"occluded": False, "rotation": 0.0}, [10, 8, 30, 12]),
        ([], [10, 8, 30, 12]),
        ({"rotation": 90.0}, [18, 0, 22, 20]),
        ({"rotation": 330.0}, [10.34, 3.27, 29.66, 16.73]),
        # Its upper corner leaves the film.
        ({"rotation": 80.0}, [16.29, 0, 23.71, 20.2]),
    ],
)
def test_a_box_that_cvat_rotated_becomes_the_upright_box_around_it(tmp_path, attributes, corners):
    image = {"file_name": "a.png", "width": 40, "height": 30}
    document = nodule_document([image], [{"bbox": [10, 8, 20, 4], "attributes": attributes}])
    boxes = read(lay_out(tmp_path, {"annotations.json": document}, "a.png"), "coco").boxes
    assert boxes.iloc[0, 2:].tolist() == pytest.approx(corners, abs=0.01)


def test_label_studios_export_is_read_with_its_servers_paths_and_missing_sizes(tmp_path):
    names = ["../../label-studio/media/upload/3/1f-a.png", "/data/local-files/?d=images/b%20c.png"]
    images = [{"file_name": name, "width": None, "height": None} for name in names]
    document = nodule_document(images, [{"bbox": [1, 2, 10, 4]}])
    lay_out(tmp_path, {"result.json": document}, "images/1f-a.png", "images/b c.png")
    cohort = read(tmp_path, "coco")
    assert cohort.images["path"].tolist() == ["images/1f-a.png", "images/b c.png"]
    assert labels_of(cohort, "nodule") == [1, 0]
    assert cohort.boxes.iloc[:, 2:].to_numpy().tolist() == [[1, 2, 11, 6]]


@pytest.mark.parametrize(("part", "is_mined"), [("train", True), ("valid", False)])
def test_the_gates_see_mined_labels_as_a_models(tmp_path, part, is_mined):
    films = [f"{part}/patient{number}/study1/view1_frontal.jpg" for number in (0, 1)]
    table = f"Path,Edema\n{films[0]},0\n{films[1]},1\n"
    cohort = read(lay_out(tmp_path, {f"{part}.csv": table}, *films), "chexpert")
    assert TestSet.join(cohort, {}, ["edema"], name="site")["edema"].is_model_labelled == is_mined
