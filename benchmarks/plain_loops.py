"""What the throughput benchmarks stand beside: each job as it is usually written."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched, cycle
from pathlib import Path

import numpy as np
import pydicom
import torch
import torchvision
from joblib import cpu_count
from lightning.fabric.utilities import move_data_to_device
from PIL import Image
from pydicom.pixels import apply_voi_lut
from timm.models.densenet import DenseBlock
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from cxrgate.datasets.pixels import ImageDataset
from cxrgate.models.config import ModelConfig
from cxrgate.models.network import Network, Target
from cxrgate.models.network_model import build_network
from cxrgate.training.batches import Targets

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
        square = picture.resize((network.config.size,) * 2, Image.BILINEAR)
        # To 8 bits, as in training, or AUCs would differ for that reason too.
        return torch.tensor(np.rint(square))

    batches = (torch.stack(list(map(load, paths)))[:, None] for paths in batched(files, 16))
    cleaned = map(network.clean, batches)
    return torch.cat([network.read(films, localise=False).scores for films in cleaned]).numpy()


def unfolded(network: Network) -> Network:
    """Give a DenseNet timm's own blocks back."""
    for block in network.modules():
        if isinstance(block, DenseBlock):
            block.__class__ = DenseBlock
    return network


def in_the_usual_layout(network: Network) -> Network:
    unfolded(network).normalise.register_forward_hook(
        lambda _, __, films: films.clone(memory_format=torch.contiguous_format)
    )
    return network.to(memory_format=torch.contiguous_format)


class _Decoded(Dataset):
    def __init__(self, files: Sequence[Path], size: int) -> None:
        self.files, self.size = files, size

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        picture = Image.open(self.files[row]).resize((self.size, self.size), Image.BILINEAR)
        return torch.from_numpy(np.array(picture))[None], row


def _loader(
    device: torch.device, files: Sequence[Path], size: int, batches: Iterable[Sequence[int]]
) -> DataLoader:
    """Beside a GPU, up to eight processes decode."""
    on_gpu = device.type == "cuda"
    workers = min(8, cpu_count()) if on_gpu else 0
    return DataLoader(
        _Decoded(files, size), batch_sampler=batches, num_workers=workers, pin_memory=on_gpu
    )


def step_on(
    device: torch.device, config: ModelConfig, films: ImageDataset, findings: Sequence[str]
) -> Step:
    """Our network in float32, on files that are decoded anew for every step and not augmented."""
    network = in_the_usual_layout(build_network(config.network, len(findings))).to(device)
    optimiser, targets = torch.optim.AdamW(network.parameters()), Targets(films, findings)
    order = batched(cycle(range(len(films))), config.recipe.batch_size)
    batches = iter(_loader(device, list(films.cohort.film_paths()), films.size, order))

    def step() -> None:
        pixels, rows = next(batches)
        truth = move_data_to_device(targets.of(rows.numpy(), rows.tolist()), device)
        loss = sum(network.losses(pixels.to(device), truth.by_film()).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()

    return step


@torch.no_grad()
def scores_on(device: torch.device, network: Network, files: Sequence[Path]) -> torch.Tensor:
    loader = _loader(device, files, network.config.size, list(batched(range(len(files)), 16)))
    read = (network.read(films.to(device), localise=False) for films, _ in loader)
    return torch.cat([output.scores.cpu() for output in read])
