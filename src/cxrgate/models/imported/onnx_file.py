"""`architecture: onnx`: a classifier's file, with its preprocessing and its outputs declared."""

from collections.abc import Iterator, Sequence
from copy import copy
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from scipy.special import expit, softmax

from cxrgate.data.settings import Finding, Section, Text
from cxrgate.errors import InputError, suggest
from cxrgate.models.model import Images
from cxrgate.models.predict import LARGEST_BATCH
from cxrgate.models.ready_made import Runnable

INPUT_TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "uint8": np.uint8}
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
# The last is torchxrayvision's.
USUAL_RANGES = ((0, 1), (0, 255), (-1, 1), (-1024, 1024))


class Preprocessing(Section):
    """In this order: squash to a square, crop, invert, scale to `range`, and standardise."""

    size: PositiveInt
    resize: PositiveInt | None = None
    """The side of the square that the centre `size` pixels are cut from."""
    range: tuple[float, float]
    invert: bool = False
    channels: Literal[1, 3] = 1
    mean: list[float] = Field(default=[0], min_length=1)
    std: list[PositiveFloat] = Field(default=[1], min_length=1)
    layout: Literal["channels_first", "channels_last"] = "channels_first"

    @property
    def shape(self) -> tuple[int, ...]:
        square = self.size, self.size
        is_first = self.layout == "channels_first"
        return (self.channels, *square) if is_first else (*square, self.channels)

    def apply(self, images: Images) -> NDArray[np.float64]:
        margin = (images.shape[-1] - self.size) // 2
        kept = slice(margin, margin + self.size)
        films = images[:, kept, kept, None].astype(np.float64).repeat(self.channels, axis=-1)
        low, high = self.range[::-1] if self.invert else self.range
        films = (low + (high - low) * films - self.mean) / self.std
        return np.moveaxis(films, -1, 1) if self.layout == "channels_first" else films

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if (self.resize or self.size) < self.size:
            raise ValueError("size is cut from the middle of resize, so resize cannot be smaller.")
        if self.range[0] >= self.range[1]:
            raise ValueError("range must rise. For a model that wants bone dark, set invert.")
        if {len(self.mean), len(self.std)} - {1, self.channels}:
            raise ValueError(f"mean and std need one value, or one a channel ({self.channels}).")
        return self


class OnnxArchitecture(Runnable):
    description = "a classifier that was trained elsewhere, and given as an ONNX file"
    libraries = ("onnxruntime",)

    preprocessing: Preprocessing
    outputs: list[Finding | None] = Field(min_length=1)
    """What each column of the output is for. None leaves one out."""
    activation: Literal["sigmoid", "softmax", "none"]
    output_name: Text | None = None

    def files(self, source: Path) -> dict[str, Path]:
        if source.is_dir():
            paths = sorted(source.glob("[!.]*"))
        else:
            # Where exporters put the weights of a large graph.
            paths = [source.with_name(source.name + end) for end in ("", ".data", "_data")]
        return {path.name: path for path in paths if path.is_file()}

    def open(self, folder: Path) -> "OnnxModel":
        graphs = [folder / self.source.name]
        if not graphs[0].is_file():
            graphs = sorted(folder.glob("[!.]*.onnx"))
        if len(graphs) != 1:
            raise InputError(f"{self.source} holds {len(graphs)} ONNX files. Name one of them.")
        return OnnxModel(self, _session(graphs[0], self.source))

    @property
    def input_description(self) -> str:
        given = self.preprocessing
        side, (low, high) = given.resize or given.size, given.range
        steps = [
            f"One frontal chest radiograph, squashed to {side} by {side} pixels",
            *([f"cropped to the middle {given.size}"] if side > given.size else []),
            *(["inverted"] if given.invert else []),
            f"scaled from {low:g} to {high:g}",
        ]
        if any(given.mean) or set(given.std) != {1}:
            steps.append(f"standardised with mean {given.mean} and deviation {given.std}")
        return f"{', '.join(steps)}. Activation of its outputs: {self.activation}. As declared."

    @model_validator(mode="after")
    def _refuse_repeated_outputs(self) -> Self:
        for finding in filter(None, self.outputs):
            if self.outputs.count(finding) > 1:
                raise ValueError(f'outputs lists "{finding}" twice. Write null for one of them.')
        return self


class OnnxModel:
    def __init__(self, config: OnnxArchitecture, session: Any) -> None:
        self._config, self._session = config, session
        self.findings = list(filter(None, config.outputs))
        self.size = config.preprocessing.resize or config.preprocessing.size
        self._input = _checked_input(session.get_inputs(), config)
        self._output = _chosen_output([output.name for output in session.get_outputs()], config)
        films = self._input.shape[0] if self._input.shape else None
        self._fixed_batch = films if isinstance(films, int) else None

    def predict(self, images: Images, /) -> NDArray[np.float64]:
        config, step = self._config, self._fixed_batch or LARGEST_BATCH
        raw = np.concatenate(
            [self._run(images[start : start + step]) for start in range(0, len(images), step)]
        )
        if config.activation != "none":
            raw = expit(raw) if config.activation == "sigmoid" else softmax(raw, axis=1)
        return raw[:, [finding is not None for finding in config.outputs]]

    def alternatives(self) -> Iterator[tuple[str, Self]]:
        """Offer the model under other usual settings, for when its own give the wrong scores."""
        given = self._config.preprocessing
        scalings: list[dict[str, Any]] = [
            {"range": span, "mean": [0], "std": [1]} for span in USUAL_RANGES
        ]
        scalings.append(given.model_dump(include={"range", "mean", "std"}))
        if given.channels == 3:
            scalings.append({"range": (0, 1), **IMAGENET})
        for scaling, invert, activation in product(scalings, (False, True), ("sigmoid", "none")):
            preprocessing = given.model_copy(update=scaling | {"invert": invert})
            other = copy(self)
            other._config = self._config.model_copy(
                update={"preprocessing": preprocessing, "activation": activation}
            )
            said = [f"{key}: {list(values)}" for key, values in scaling.items()]
            said += [f"invert: {str(invert).lower()}", f"activation: {activation}"]
            yield ", ".join(said), other

    def _run(self, images: Images) -> NDArray[np.float64]:
        config, kind = self._config, INPUT_TYPES[_element_type(self._input)]
        films = config.preprocessing.apply(images)
        if self._fixed_batch:
            films = np.resize(films, (self._fixed_batch, *films.shape[1:]))
        films = np.ascontiguousarray(np.rint(films) if kind is np.uint8 else films, dtype=kind)
        try:
            (raw,) = self._session.run([self._output], {self._input.name: films})
        # onnxruntime's errors share no base class.
        except Exception as error:
            raise InputError(
                f"{config.source} does not run on an input of the shape {films.shape}: "
                f"{_first_line(error)}\nCheck size, channels and layout under `preprocessing`."
            ) from error
        raw = np.asarray(raw, dtype=np.float64)
        if raw.shape[:1] != (len(films),) or raw.size != len(films) * len(config.outputs):
            raise InputError(
                f"{config.source} gives an output of the shape {raw.shape} for {len(films)} films, "
                f"and `outputs` names {len(config.outputs)} columns.\nName each of its outputs in "
                "order, with null for those that the study does not use."
            )
        return raw.reshape(len(films), -1)[: len(images)]


def _session(graph: Path, source: Path) -> Any:
    if find_spec("onnxruntime") is None:
        raise InputError("onnxruntime is not installed.\nInstall cxrgate with its `onnx` extra.")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its failures are raised too. Its idle threads would spin while films are decoded.
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(str(graph), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(
            f"{source} cannot be loaded as ONNX: {_first_line(error)}\nIf its weights are in other "
            "files, name their folder. For a torch checkpoint, use `architecture: python`."
        ) from error


def _checked_input(inputs: Sequence[Any], config: OnnxArchitecture) -> Any:
    if len(inputs) != 1 or _element_type(inputs[0]) not in INPUT_TYPES:
        listed = ", ".join(f"{taken.name} as {taken.type}" for taken in inputs)
        raise InputError(
            f"{config.source} takes {listed}, and not just a batch of films.\n"
            "Use `architecture: python`, with a function that feeds it."
        )
    (taken,), given = inputs, config.preprocessing
    sides = [side if isinstance(side, int) else None for side in taken.shape]
    # A graph need not state its input's shape.
    if sides and (
        len(sides) != 4
        or any(side not in (None, ours) for side, ours in zip(sides[1:], given.shape, strict=True))
    ):
        raise InputError(
            f"{config.source} takes an input of the shape {_spelled(sides)}, and `preprocessing` "
            f"gives {_spelled([None, *given.shape])}.\nCorrect its size, channels or layout."
        )
    is_bytes = given.range == (0, 255) and not any(given.mean) and set(given.std) == {1}
    if _element_type(taken) == "uint8" and not is_bytes:
        raise InputError(
            f"{config.source} takes 8-bit pixels.\nGive `range: [0, 255]`, and no mean or std."
        )
    return taken


def _chosen_output(names: Sequence[str], config: OnnxArchitecture) -> str:
    if config.output_name is None and len(names) > 1:
        raise InputError(
            f"{config.source} has several outputs: {', '.join(names)}.\n"
            "Give the one that holds the scores as `output_name`."
        )
    if (name := config.output_name or names[0]) not in names:
        raise InputError(f'{config.source} has no output "{name}". {suggest(name, names)}')
    return name


def _element_type(tensor: Any) -> str:
    return tensor.type.removeprefix("tensor(").removesuffix(")")


def _spelled(sides: Sequence[int | None]) -> str:
    return f"({', '.join('any' if side is None else str(side) for side in sides)})"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
