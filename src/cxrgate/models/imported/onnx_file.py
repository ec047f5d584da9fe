"""`architecture: onnx`: a classifier's file, with its preprocessing and its outputs declared."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from importlib.util import find_spec
from itertools import batched, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from scipy.special import expit, softmax

from cxrgate.data.findings import canonical_name
from cxrgate.data.inputs import USUAL_FINDINGS
from cxrgate.data.settings import Finding, Text
from cxrgate.errors import InputError, suggest
from cxrgate.models.model import Images, Model
from cxrgate.models.predict import LARGEST_BATCH
from cxrgate.models.ready_made import FramingSettings, Runnable
from cxrgate.stats.estimates import FloatArray

INPUT_TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "uint8": np.uint8}
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
# The last is torchxrayvision's.
USUAL_RANGES = ((0, 1), (0, 255), (-1, 1), (-1024, 1024))
READABLE_OUTPUT = re.compile(r"tensor\((?!string).*|seq\(map\(.*")
# What 16-bit floats lose in a sum.
ROUNDING = 2e-3


class Preprocessing(FramingSettings):
    """In this order: fit to a square, cut its middle, invert, scale to `range`, and standardise."""

    size: PositiveInt
    """The side of its input."""
    resize: PositiveInt | None = None
    """The side of a larger square, from whose middle the input is cut."""
    range: tuple[float, float]
    """What black and white become, such as `[0, 255]`."""
    invert: bool = False
    """Whether it wants bone dark."""
    channels: Literal[1, 3] = 1
    mean: list[float] = Field(default=[0], min_length=1)
    """Applied last, with `std`: one value, or one for each channel."""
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
    """The finding of each column of its output, or `null` for one that is not wanted. For pairs of
    classes, write `[null, effusion, null, mass]`."""
    activation: Literal["sigmoid", "softmax", "none"]
    """`none` unless the file gives logits. A softmax runs along the last axis."""
    output_name: Text | list[Text] | None = None
    """The output that holds the scores, or a list of them. Outputs that are named after the
    findings need none."""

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
        (graph,) = graphs
        files = self.files(graph if graph.name == self.source.name else folder)
        if not any(path.is_symlink() or path.stat().st_nlink > 1 for path in files.values()):
            return OnnxModel(self, _session(graph, self.source))
        # onnxruntime follows a link into DVC's cache, and looks for the graph's weights there.
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            for name, path in files.items():
                shutil.copyfile(path, Path(scratch, name))
            return OnnxModel(self, _session(Path(scratch, graph.name), self.source))

    def check_settings(self, model: Model, images: Images) -> None:
        off_the_scale = {name: at for name, at in self.thresholds.items() if not 0 <= at <= 1}
        for finding, threshold in off_the_scale.items() if self.activation != "none" else ():
            raise InputError(
                f"The threshold for {finding} is {threshold:g}, and a {self.activation} gives "
                "scores from 0 to 1.\nGive it on that scale, such as 0.15 for 15%."
            )
        # If its maker's software applies both, `expected` shows that.
        if isinstance(model, OnnxModel) and not self.expected:
            model.refuse_a_second_activation(images)

    @property
    def input_description(self) -> str:
        given = self.preprocessing
        side, (low, high) = given.resize or given.size, given.range
        steps = [
            given.in_words(f"{side} by {side} pixels"),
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
    """An ONNX file, fed and read as its settings say."""

    def __init__(self, config: OnnxArchitecture, session: Any) -> None:
        self._config, self._session = config, session
        self.findings = list(filter(None, config.outputs))
        self.size = config.preprocessing.resize or config.preprocessing.size
        self.framing = config.preprocessing.framing(self.size)
        self._input = _checked_input(session.get_inputs(), config)
        self._outputs = _chosen_outputs(session.get_outputs(), config)
        films = self._input.shape[0] if self._input.shape else None
        self._fixed_batch = films if isinstance(films, int) else None
        self._step = self._fixed_batch or (LARGEST_BATCH if self._takes_batches() else 1)

    def predict(self, images: Images, /) -> FloatArray:
        activated = [self._activated(output) for output in self._raw(images)]
        scores = np.hstack([output.reshape(len(images), -1) for output in activated])
        return scores[:, [finding is not None for finding in self._config.outputs]]

    def refuse_a_second_activation(self, images: Images) -> None:
        """Raise InputError if the file ends in a softmax, and `activation` would add to that."""
        if self._config.activation != "none" and all(map(_are_chances, self._raw(images))):
            raise InputError(
                f"{self._config.source} ends in a softmax, since its outputs add up to 1, and "
                f"`activation` would apply a {self._config.activation} after that.\n"
                "Give `activation: none`."
            )

    def alternatives(self) -> Iterator[tuple[str, Self]]:
        """Offer the model under other usual settings, for when its own give the wrong scores."""
        given = self._config.preprocessing
        scalings = [given.model_dump(include={"range", "mean", "std"})]
        scalings += [{"range": span, "mean": [0], "std": [1]} for span in USUAL_RANGES]
        if given.channels == 3:
            scalings.append({"range": (0, 1), **IMAGENET})
        activations = dict.fromkeys([self._config.activation, "sigmoid", "none", "softmax"])
        inversions = given.invert, not given.invert
        for scaling, invert, activation in product(scalings, inversions, activations):
            preprocessing = given.model_copy(update=scaling | {"invert": invert})
            other = copy(self)
            other._config = self._config.model_copy(
                update={"preprocessing": preprocessing, "activation": activation}
            )
            said = [f"{key}: {list(values)}" for key, values in scaling.items()]
            said += [f"invert: {str(invert).lower()}", f"activation: {activation}"]
            yield ", ".join(said), other

    def _takes_batches(self) -> bool:
        """Try it, since a graph that was traced with one film may still declare any batch size."""
        try:
            alone, together = (
                self._run(np.full((films, self.size, self.size), 0.5, np.float32))
                for films in (1, 3)
            )
        except InputError:
            return False
        pairs = zip(alone, together, strict=True)
        return all(many.shape[:1] == (3,) and many.size == 3 * few.size for few, many in pairs)

    def _raw(self, images: Images) -> list[FloatArray]:
        """Give each chosen output before `activation`, with a row for each film."""
        starts = range(0, len(images), self._step)
        parts = [self._checked(images[start : start + self._step]) for start in starts]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def _checked(self, images: Images) -> list[FloatArray]:
        config, films = self._config, self._fixed_batch or len(images)
        outputs = self._run(np.resize(images, (films, *images.shape[1:])))
        if films == 1:
            # A traced squeeze may have taken the batch's axis.
            outputs = [output if output.shape[:1] == (1,) else output[None] for output in outputs]
        has_rows = all(output.shape[:1] == (films,) for output in outputs)
        if not has_rows or sum(output.size for output in outputs) != films * len(config.outputs):
            shapes = " and ".join(str(output.shape) for output in outputs)
            raise InputError(
                f"{config.source} gives an output of the shape {shapes} for {films} films, "
                f"and `outputs` names {len(config.outputs)} columns.\nName each of its outputs in "
                "order, with null for those that the study does not use."
            )
        # Pooling leaves axes of one, as in (films, classes, 1, 1).
        shapes_kept = ([side for side in output.shape[1:] if side > 1] for output in outputs)
        return [
            output.reshape(films, *(sides or [1]))[: len(images)]
            for output, sides in zip(outputs, shapes_kept, strict=True)
        ]

    def _run(self, images: Images) -> list[FloatArray]:
        config, kind = self._config, INPUT_TYPES[_element_type(self._input)]
        films = config.preprocessing.apply(images)
        films = np.ascontiguousarray(np.rint(films) if kind is np.uint8 else films, dtype=kind)
        try:
            outputs = self._session.run(self._outputs, {self._input.name: films})
        # onnxruntime's errors share no base class.
        except Exception as error:
            raise InputError(
                f"{config.source} does not run on an input of the shape {films.shape}: "
                f"{_first_line(error)}\nCheck size, channels and layout under `preprocessing`."
            ) from error
        return [
            _columns_of(output, config) if isinstance(output, list) else output.astype(np.float64)
            for output in outputs
        ]

    def _activated(self, output: FloatArray) -> FloatArray:
        """Apply `activation`. A softmax runs along the last axis, which holds the classes."""
        config = self._config
        if config.activation != "softmax":
            return output if config.activation == "none" else np.asarray(expit(output))
        if (classes := output.shape[-1]) == 1:
            raise InputError(
                f"{config.source} gives an output with one column, whose softmax is always 1.\n"
                "Give `activation: sigmoid` if it is a logit, or else `none`."
            )
        if output.ndim > 2 and any(all(group) for group in batched(config.outputs, classes)):
            raise InputError(
                f"{config.source} gives the shape {_spelled([None, *output.shape[1:]])}, and its "
                "softmax runs along the last axis, where `outputs` names no class for absent.\n"
                "Write null for each finding's absent class. If the classes lie along another "
                "axis, use `architecture: python`."
            )
        return np.asarray(softmax(output, axis=-1))


def _are_chances(output: FloatArray) -> bool:
    totals = output.sum(axis=-1)
    return bool(output.shape[-1] > 1 and output.min() >= 0 and (abs(totals - 1) < ROUNDING).all())


def _columns_of(maps: Sequence[Mapping[str | int, float]], config: OnnxArchitecture) -> FloatArray:
    """Lay out what ZipMap gives. Its keys come back sorted, so names are read by name."""
    keys: list[Any] = sorted(maps[0])
    if isinstance(keys[0], str):
        named = {canonical_name(key): key for key in keys}
        named = {ours: named[own] for own, ours in USUAL_FINDINGS.items() if own in named} | named
        if lacking := [name for name in config.outputs if name and name not in named]:
            raise InputError(
                f"{config.source} gives a map from {', '.join(keys)} to numbers, and `outputs` "
                f"names {', '.join(lacking)}.\nUse its own names, or `architecture: python`."
            )
        wanted = [name and named[name] for name in config.outputs]
        others = [key for key in keys if key not in wanted]
        keys = [key or others.pop() for key in wanted if key or others] + others
    return np.array([[film[key] for key in keys] for film in maps], np.float64)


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


def _chosen_outputs(outputs: Sequence[Any], config: OnnxArchitecture) -> list[str]:
    """Name the outputs that hold the scores, in the order that `outputs` describes."""
    types = {output.name: output.type for output in outputs}
    by_finding = {canonical_name(name): name for name in types}
    if config.output_name:
        names = [config.output_name] if isinstance(config.output_name, str) else config.output_name
    elif len(types) == 1:
        names = list(types)
    elif by_finding.keys() >= set(config.outputs):
        names = [by_finding[str(finding)] for finding in config.outputs]
    else:
        raise InputError(
            f"{config.source} has several outputs: {', '.join(types)}.\nGive the one that holds "
            "the scores as `output_name`, or a list of them in the order of `outputs`."
        )
    for name in names:
        if name not in types:
            raise InputError(f'{config.source} has no output "{name}". {suggest(name, types)}')
        if not READABLE_OUTPUT.fullmatch(types[name]):
            raise InputError(
                f'The output "{name}" of {config.source} is a {types[name]}, and no tensor or map '
                "of numbers.\nGive another `output_name`, or use `architecture: python`."
            )
    return names


def _element_type(tensor: Any) -> str:
    return tensor.type.removeprefix("tensor(").removesuffix(")")


def _spelled(sides: Sequence[int | None]) -> str:
    return f"({', '.join('any' if side is None else str(side) for side in sides)})"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
