"""Random changes to a film that move its boxes with it."""

from dataclasses import replace

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from cxrgate.config.recipe import Augmentation
from cxrgate.models.network import Target
from cxrgate.runtime.hardware import seeded

SMALLEST_SIDE_PIXELS = 1
# torchvision draws its angles and factors there, wherever the film is.
CPU = torch.device("cpu")


class Augmenter:
    def __init__(self, config: Augmentation) -> None:
        self._steps = [v2.RandomHorizontalFlip(0.5 if config.flip else 0)]
        if config.rotation_degrees or config.shift or config.zoom:
            self._steps.append(
                v2.RandomAffine(
                    config.rotation_degrees,
                    translate=(config.shift, config.shift),
                    scale=(1 - config.zoom, 1 + config.zoom),
                    interpolation=InterpolationMode.BILINEAR,
                )
            )
        if config.intensity:
            self._steps.append(v2.ColorJitter(config.intensity, config.intensity))

    def __call__(self, films: Tensor, targets: list[Target]) -> tuple[Tensor, list[Target]]:
        """Work on whichever device the batch is on."""
        # In bfloat16, a rotation's grid would be off by pixels.
        with torch.autocast(films.device.type, enabled=False):
            changed = list(map(self._change, films, targets))
        return torch.stack([film for film, _ in changed]), [target for _, target in changed]

    def _change(self, film: Tensor, target: Target) -> tuple[Tensor, Target]:
        boxes = tv_tensors.BoundingBoxes(target.boxes, format="XYXY", canvas_size=film.shape[-2:])
        with seeded(target.seed, CPU):
            film, boxes = v2.Compose(self._steps)(film, boxes)
        corners = boxes.as_subclass(torch.Tensor)
        # A box pushed off the film leaves an unboxed positive, which the losses mask.
        visible = (corners[:, 2:] - corners[:, :2] >= SMALLEST_SIDE_PIXELS).all(dim=1)
        return film, replace(
            target, boxes=corners[visible], box_findings=target.box_findings[visible]
        )
