"""What the throughput benchmarks stand beside: each job as it is usually written."""

from collections.abc import Callable, Sequence
from itertools import batched, cycle
from pathlib import Path

import numpy as np
import pydicom
import torch
import torchvision
from PIL import Image
from pydicom.pixels import apply_voi_lut
from torch import nn
from torchvision import transforms

from cxrgate.models.build import build_network
from cxrgate.models.config import ModelConfig
from cxrgate.models.network import Network, Target

type Step = Callable[[], object]


def classifier_step(
    files: Sequence[Path],
    config: ModelConfig,
    findings: int,
    layout: torch.memory_format,
    bf16: bool,
) -> Step:
    """torchvision's DenseNet-121 on RGB files, which are decoded anew for every step."""
    network = torchvision.models.densenet121(num_classes=findings).to(memory_format=layout)
    optimiser = torch.optim.Adam(network.parameters())
    prepare = transforms.Compose(
        [
            transforms.Resize((config.network.size, config.network.size)),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(0.5, 0.25),
        ]
    )
    batches = batched(cycle(files), config.recipe.batch_size)

    def step() -> None:
        films = torch.stack([prepare(Image.open(path).convert("RGB")) for path in next(batches)])
        with torch.autocast("cpu", enabled=bf16):
            logits = network(films.contiguous(memory_format=layout))
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, torch.ones_like(logits)).backward()
        optimiser.step()

    return step


class _ForDetectron2(nn.Module):
    def __init__(self, network: Network, findings: int) -> None:
        super().__init__()
        self.network, self.findings = network, findings

    def forward(self, batch: list[dict]) -> dict[str, torch.Tensor]:
        targets = []
        for lesions in (film["instances"] for film in batch):
            labels = torch.zeros(self.findings).index_fill(0, lesions.gt_classes, 1)
            targets.append(Target(labels, lesions.gt_boxes.tensor, lesions.gt_classes))
        return self.network.losses(torch.stack([film["image"] for film in batch]), targets)


def detector_step(
    records: list[dict], config: ModelConfig, findings: int, layout: torch.memory_format
) -> Step:
    """Our network, fed by detectron2's loader and stepped by its trainer."""
    from detectron2.data import DatasetMapper, build_detection_train_loader
    from detectron2.data.transforms import RandomFlip, Resize
    from detectron2.engine import SimpleTrainer
    from detectron2.utils.events import EventStorage
    from detectron2.utils.file_io import PathManager

    PathManager.set_logging(False)
    network = _ForDetectron2(
        build_network(config.network, findings).to(memory_format=layout), findings
    )
    changes = [Resize((config.network.size, config.network.size)), RandomFlip()]
    loader = build_detection_train_loader(
        records,
        mapper=DatasetMapper(is_train=True, augmentations=changes, image_format="L"),
        total_batch_size=config.recipe.batch_size,
    )
    trainer = SimpleTrainer(network, loader, torch.optim.SGD(network.parameters(), 1e-3, 0.9))

    def step() -> None:
        with EventStorage():
            trainer.run_step()

    return step


@torch.no_grad()
def scores_of(network: Network, files: Sequence[Path]) -> np.ndarray:
    def load(path: Path) -> torch.Tensor:
        film = pydicom.dcmread(path)
        shown = apply_voi_lut(film.pixel_array, film) * (255 / (2**film.BitsStored - 1))
        picture = Image.fromarray(shown.astype(np.float32))
        return torch.tensor(np.array(picture.resize((network.config.size,) * 2, Image.BILINEAR)))

    batches = (torch.stack(list(map(load, paths)))[:, None] for paths in batched(files, 16))
    return torch.cat([network.read(films, localise=False).scores for films in batches]).numpy()
