import numpy as np
import torch
from PIL import Image
from torch import nn

from cxrgate.data.tables import CORNERS
from cxrgate.datasets.pixels import ImageDataset
from cxrgate.datasets.split import pool
from cxrgate.models.network_model import NetworkModel, build_network
from cxrgate.models.predict import predict_dataset
from cxrgate.stats.geometry import paired_iou
from cxrgate.training.batches import Targets
from tests.support import ingest_from, store_of, tiny_model


class Brightness(nn.Module):
    """A backbone whose every feature is the film itself, so that its Grad-CAM is known."""

    def __init__(self, channels):
        super().__init__()
        self.channels = channels

    def forward_features(self, films):
        return films.relu().expand(-1, self.channels, -1, -1)


def test_pixels_boxes_and_grad_cam_agree_on_a_film_that_is_not_square(tmp_path):
    pixels = np.random.default_rng(0).integers(64, size=(128, 320), dtype=np.uint8)
    pixels[16:48, 200:280] = 255
    Image.fromarray(pixels).save(tmp_path / "film.png")
    (tmp_path / "labels.csv").write_text("path,patient_id,nodule\nfilm.png,1,1\n")
    (tmp_path / "boxes.csv").write_text(
        "image_id,finding,x_min,y_min,x_max,y_max\nfilm.png,nodule,200,16,280,48\n"
    )
    ingested = ingest_from(tmp_path, boxes={"sheet": "boxes.csv"})
    films = ImageDataset.packed(pool({"a": ingested}), store_of(tmp_path), 64)

    (target,) = Targets(films, ["nodule"]).of(np.array([0]), [0]).by_film()
    left, top, right, bottom = target.boxes[0].int()
    bright = films.pixels([0])[0] > 127
    assert bright[top:bottom, left:right].sum() == bright.sum() == 16 * 16

    network = build_network(tiny_model("chexnet").network, 1).eval()
    network.backbone = Brightness(network.head.in_features)
    network.head.weight = nn.Parameter(torch.full_like(network.head.weight, 0.01))
    marks = predict_dataset(NetworkModel(network, ["nodule"]), films).predictions.detections
    assert paired_iou(marks[CORNERS].to_numpy(), np.array([[200, 16, 280, 48]])) > 0.95
