"""Time Grad-CAM, after `pip install grad-cam`: `python -m benchmarks.gradcam_speed`.

The film is synthetic, and DenseNet-121's weights are random.
"""

import time

import numpy as np
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import scale_cam_image
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

from benchmarks.data_speed import chest
from cxrgate.data.findings import DEFAULT_FINDINGS
from cxrgate.models.chexnet import CheXNetArchitecture
from cxrgate.models.network_model import NetworkModel
from cxrgate.models.weights import build_network

SIZE, FINDINGS = 512, len(DEFAULT_FINDINGS)


class Logits(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, films: torch.Tensor) -> torch.Tensor:
        return self.network(films)[0]


if __name__ == "__main__":
    torch.manual_seed(0)
    config = CheXNetArchitecture(architecture="chexnet", backbone="densenet121", size=SIZE)
    network = build_network(config, FINDINGS).eval()
    pixels = (255 * chest(0, SIZE)).clip(0, 255).astype(np.uint8)[None]
    film = torch.from_numpy(pixels)[None].float()

    model, images = NetworkModel(network, DEFAULT_FINDINGS), pixels / np.float32(255)
    model.predict(images)
    started = time.perf_counter()
    maps = model.predict(images).heat_maps[0].astype(np.float32)
    ours = time.perf_counter() - started

    with GradCAM(Logits(network), [network.backbone.features]) as package:
        package(film, [ClassifierOutputTarget(0)])
        started = time.perf_counter()
        expected = [package(film, [ClassifierOutputTarget(one)])[0] for one in range(FINDINGS)]
        theirs = time.perf_counter() - started
    # The package stretches each map to [0, 1], enlarges it, and stretches it again.
    gap = np.abs(scale_cam_image(scale_cam_image(maps, (SIZE, SIZE))) - expected).max()
    print(
        f"{FINDINGS} maps, {maps.any(axis=(1, 2)).sum()} of them not blank: {ours:.2f} s, "
        f"{theirs / ours:.1f} times as fast, and at most {gap:.1e} apart"
    )
