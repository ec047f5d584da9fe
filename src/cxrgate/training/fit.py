"""One training run, for a tuning trial or for the candidate itself."""

import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch.utils.data import DataLoader

from cxrgate.cohorts.films import Films
from cxrgate.config.models import ModelConfig, Recipe
from cxrgate.evaluation.selection import mean_figures
from cxrgate.inference.predict import best_device, predict
from cxrgate.models.build import build_network
from cxrgate.models.network import Network
from cxrgate.training.batches import TrainingBatches
from cxrgate.training.display import ProgressDisplay
from cxrgate.training.module import NetworkModule
from cxrgate.training.records import Point


@dataclass(frozen=True)
class Fitted:
    """A network at its best checkpoint, and the validation figure that made it so."""

    network: Network
    step: int
    value: float
    curves: list[Point]


def precision_for(recipe: Recipe) -> str:
    """Choose bfloat16 only where it is native: emulated, it is slower than float32."""
    if recipe.precision != "auto":
        return recipe.precision
    if best_device().type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def fit(
    config: ModelConfig,
    development: Films,
    findings: Sequence[str],
    *,
    seed: int,
    title: str,
    report: Callable[[Point], None],
) -> Fitted:
    """Train on the train split and select on the validation split.

    Raises FloatingPointError if training diverges. `report` may raise to stop the run.
    """
    torch.manual_seed(seed)
    network = build_network(config, len(findings), pretrained=config.pretrained)
    batches = TrainingBatches(development.in_splits("train"), findings, config.recipe, seed)
    validation = development.in_splits("validation")
    display = ProgressDisplay(title, len(batches))
    curves: list[Point] = []

    def validate() -> dict[str, float]:
        predictions = predict(network, validation, findings, localise=False).predictions
        return mean_figures(validation.cohort, predictions, findings)

    def show_and_report(point: Point) -> None:
        curves.append(point)
        display.show(point)
        report(point)

    module = NetworkModule(
        network, config, steps=len(batches), validate=validate, report=show_and_report
    )
    with warnings.catch_warnings():
        # Films are decoded already, so loader processes would only take cores from the network.
        warnings.filterwarnings("ignore", ".*does not have many workers")
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        _trainer(config.recipe).fit(module, DataLoader(batches, batch_size=None))
    network.load_state_dict(module.best_weights)
    return Fitted(network.eval(), module.best_step, module.best_value, curves)


def _trainer(recipe: Recipe) -> Trainer:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    return Trainer(
        accelerator=best_device().type,
        devices=1,
        # Otherwise Lightning would take a SLURM job that it finds itself in for its own.
        plugins=[LightningEnvironment()],
        precision="bf16-mixed" if precision_for(recipe) == "bf16" else "32-true",
        # The batches already span every epoch of the recipe.
        max_epochs=1,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
