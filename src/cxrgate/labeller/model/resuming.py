"""Where each of a labeller's trainings leaves off, if it is interrupted."""

from pathlib import Path

from cxrgate.io.files import hash_text
from cxrgate.training.checkpoints import Checkpoint

SECONDS_BETWEEN_CHECKPOINTS = 300


def checkpoint_of(folder: Path, name: str, *inputs: str) -> Checkpoint:
    """`inputs` are hashes of all that the training follows from. Others start it afresh."""
    key = hash_text("\n".join(inputs))
    return Checkpoint(folder / f"{name}.pt", key, SECONDS_BETWEEN_CHECKPOINTS)
