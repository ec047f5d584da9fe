"""`architecture: python`: a folder of the user's code and weights, and a function in it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, JsonValue, field_validator
from scipy.special import logit

from cxrgate.datasets.reader import list_files
from cxrgate.errors import InputError
from cxrgate.imaging.framing import Framing
from cxrgate.models.model import Images, ModelOutput, framing_of, outputs_of, run_model
from cxrgate.models.predict import batch_size_of
from cxrgate.models.ready_made import Runnable

FIXED_FILMS, SUREST = 4, 1e-6


class PythonArchitecture(Runnable):
    description = "a model that was trained elsewhere, and is run by its users' own code"
    is_code = True

    function: str
    """What returns the model, as in `model.py:load`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Its arguments."""

    def files(self, source: Path) -> dict[str, Path]:
        return {name: source / name for name in list_files(source) if "__pycache__" not in name}

    def open(self, folder: Path) -> "UsersModel":
        return UsersModel(self, folder.resolve())

    def behaviour(self, study: Path) -> list[str]:
        """Score fixed synthetic films, since code may load weights from outside its folder."""
        model = self.open(study / self.source)
        scores = run_model(model, _fixed_films(model.size)).scores.ravel().astype(np.float64)
        if scores.min() >= 0 and scores.max() <= 1:
            # On films this strange a model may be very sure, so that only its logits differ.
            scores = logit(scores.clip(SUREST, 1 - SUREST))
        # Coarsely, so that another processor seldom gives another identity.
        return [str(round(score, 2) + 0.0) for score in scores.tolist()]

    @property
    def input_description(self) -> str:
        return (
            f"{self.preprocessing.in_words('a square')} and prepared by {self.function}. "
            "The hash of its weights covers its folder, and its scores on fixed synthetic films."
        )

    @field_validator("function")
    @classmethod
    def _demand_a_file_and_a_name(cls, given: str) -> str:
        file, _, name = given.partition(":")
        if not (file.removesuffix(".py").isidentifier() and name.isidentifier()):
            raise ValueError(f'"{given}" is not a file and a function in it, as in model.py:load.')
        return f"{file.removesuffix('.py')}.py:{name}"


def _fixed_films(size: int) -> NDArray[np.uint8]:
    """Draw two dark lungs on a bright body, under ever more grain, with no random generator."""
    y, x = np.mgrid[:size, :size] / size
    lungs = np.exp(-((np.abs(x - 0.5) - 0.2) ** 2) / 0.02 - (y - 0.45) ** 2 / 0.08)
    grain = (np.arange(size**2).reshape(size, size) ** 2 % 251) / 251 - 0.5
    films = [0.7 - 0.5 * lungs + 0.1 * step * (grain + y - x) for step in range(FIXED_FILMS)]
    return (255 * np.clip(films, 0, 1)).astype(np.uint8)


class UsersModel:
    """Runs a user's code, which sees its own folder's modules and no other model's."""

    def __init__(self, config: PythonArchitecture, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._modules: dict[str, ModuleType] = {}
        file, _, name = config.function.partition(":")
        spec = spec_from_file_location(Path(file).stem, folder / file)
        if not (spec and spec.loader and (folder / file).is_file()):
            raise InputError(f"{config.source} has no {file}. Name the folder that has it.")
        module = module_from_spec(spec)
        if spec.name not in sys.modules:
            self._modules[spec.name] = module
        with self._in_its_own_code():
            spec.loader.exec_module(module)
            if not callable(function := getattr(module, name, None)):
                raise InputError(f'{config.source / file} has no function "{name}".')
            self._model: Any = function(**config.options)
        self.findings, self.size = outputs_of(self._model), self._model.size
        self.framing = config.preprocessing.framing(int(self.size))
        if (own := framing_of(self._model)) not in (self.framing, Framing(own.size)):
            raise InputError(
                f"{config.source / file} asks for other films than its entry does.\nGive the entry "
                f"`preprocessing: {{fit: {own.fit}, values: {own.values}}}`."
            )
        self.batch_size = batch_size_of(self._model)
        self.thresholds = getattr(self._model, "thresholds", None)

    def predict(self, images: Images, /) -> ArrayLike | ModelOutput:
        with self._in_its_own_code():
            return self._model.predict(images)

    @contextmanager
    def _in_its_own_code(self) -> Iterator[None]:
        before, wrote_none = set(sys.modules), sys.dont_write_bytecode
        sys.modules.update(self._modules)
        sys.path.insert(0, str(self._folder))
        # Bytecode would change the bundle.
        sys.dont_write_bytecode = True
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(self._explained(error)) from error
        finally:
            new = sys.modules.keys() - before
            for name in [name for name in new if self._holds(sys.modules[name])]:
                self._modules[name] = sys.modules.pop(name)
            sys.dont_write_bytecode = wrote_none
            sys.path.remove(str(self._folder))

    def _holds(self, module: ModuleType) -> bool:
        spec = getattr(module, "__spec__", None)
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        return any(Path(place).is_relative_to(self._folder) for place in places)

    def _explained(self, error: Exception) -> str:
        """Point to the last line of the user's own that ran, in the folder that they edit."""
        where = f"{self._config.source}/{self._config.function}"
        for frame in traceback.extract_tb(error.__traceback__):
            if (path := Path(frame.filename)).is_relative_to(self._folder):
                where = (
                    f"{self._config.source / path.relative_to(self._folder)}, line {frame.lineno}"
                )
        return (
            f"{where}: {type(error).__name__}: {error}\nMend the model's code. It is run from a "
            "copy of its folder, so it must find its own files from `Path(__file__).parent`."
        )
