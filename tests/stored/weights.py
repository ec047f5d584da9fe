"""Stand in for a weights file, which is too large to keep: each tensor follows from its name."""

import numpy as np
import torch


def weights_named(shapes):
    def tensor(name, shape):
        values = np.random.RandomState(list(name.encode())).standard_normal(shape)
        if len(shape) > 1:
            return torch.tensor(values / np.sqrt(np.prod(shape[1:])))
        is_scale = name.endswith(("weight", "weights", "running_var"))
        return torch.tensor(0.1 * values + is_scale + 100 * name.startswith("normalise"))

    return {name: tensor(name, shape) for name, shape in shapes.items()}


FILM = np.random.RandomState(0).randint(256, size=(1, 64, 64)).astype(np.uint8)
