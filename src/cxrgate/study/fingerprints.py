"""What each stage's result follows from, besides the files that dvc.yaml names, as hashes.

A stage has a class of `Inputs`. Its fields are the stage's settings, and its `code` names the
modules and packages that do the work. Depending on the source files themselves would put the
install's path in dvc.lock, and would count a docstring as a change.
"""

import ast
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic_core import to_jsonable_python

from cxrgate.data.files import Record, hash_files, hash_text, replacing
from cxrgate.data.settings import Section
from cxrgate.data.sheets import file_of
from cxrgate.datasets.reader import CohortConfig
from cxrgate.datasets.settings import PhantomConfig, ReportSource, SplitConfig
from cxrgate.datasets.split import TrainingSet
from cxrgate.labeller.config import CorpusSettings, Encoder, TrainingSettings
from cxrgate.metrics.thresholds import CalibrationFilms, Prevalence, ThresholdRule
from cxrgate.models.config import ModelConfig
from cxrgate.models.manifest import Manifest, bundle_hash
from cxrgate.models.ready_made import ReadyMade
from cxrgate.models.settings import ModelSettings
from cxrgate.study import trial
from cxrgate.study.config import StudyConfig
from cxrgate.study.loading import LabellerFolder, StudyFolder, cohort_id, load_development
from cxrgate.study.paths import PROVENANCE_FILE

PACKAGE = Path(__file__).parents[1]
DECODER = "imaging.radiograph imaging.framing imaging.greyscale imaging.orientation datasets.pixels"
LOOP = "training.loop training.module models.recipe"
RULES = "labeller.assertion labeller.lexicon labeller.mentions labeller.rules"

type Folder = StudyFolder | LabellerFolder


@dataclass(frozen=True)
class Inputs:
    """A stage's settings. By default each field is the config's property of the same name."""

    code: ClassVar[str]
    """Modules and packages of cxrgate. That of any architecture among the settings counts too."""
    each: ClassVar[str | None] = None
    """The section of params.yaml for each of whose entries there is one."""
    differs_in_a_trial: ClassVar[bool] = False

    @classmethod
    def of(cls, config: Any, name: str = "") -> Self:
        return cls(**{field.name: getattr(config, field.name) for field in fields(cls)})


@dataclass(frozen=True)
class Phantoms(Inputs):
    code, each = "datasets.phantoms", "phantoms"

    hospital: PhantomConfig
    seed: int

    @classmethod
    def of(cls, config: StudyConfig, name: str = "") -> Self:
        return cls(config.phantoms[name], config.seed)


@dataclass(frozen=True)
class Reports(Inputs):
    code = "labeller"

    source: ReportSource


@dataclass(frozen=True)
class Ingest(Inputs):
    code, each = "data datasets imaging study.stages.cohorts", "cohorts"

    cohort: CohortConfig
    findings: list[str]
    needs_films: bool
    reports: Reports | None

    @classmethod
    def of(cls, config: StudyConfig, name: str = "") -> Self:
        cohort, source = config.cohorts[name], config.report_sources[name]
        reports = Reports(source) if source else None
        return cls(cohort, config.cohort_findings[name], config.needs_films, reports)


@dataclass(frozen=True)
class Split(Inputs):
    code = (
        "data datasets.leakage datasets.split datasets.validation imaging.copies "
        "study.stages.cohorts"
    )

    split: SplitConfig
    development_cohorts: list[str]
    external_cohorts: list[str]
    calibration_films: CalibrationFilms | None


@dataclass(frozen=True)
class AuditData(Inputs):
    code = f"audit data metrics stats report.plots study.stages.cohorts {DECODER}"

    training_sets: Mapping[str, TrainingSet]
    balanced_columns: Mapping[str, list[str]]
    input_sizes: list[int]
    internal_cohorts: list[str]
    reported_findings: list[str]
    confounders: list[str]


@dataclass(frozen=True)
class Training(Inputs):
    """All that the weights follow from, but for the films."""

    code = (
        "training.batches training.fit training.sampling training.tuning "
        "models.backbones models.class_map models.cleaning models.layers models.losses "
        f"models.network study.stages.train {LOOP} {DECODER}"
    )

    model: ModelConfig
    films: TrainingSet
    seed: int

    @classmethod
    def of(cls, config: StudyConfig, name: str = "") -> Self:
        return cls(config.trained_models[name], config.training_sets[name], config.seeds[name])


@dataclass(frozen=True)
class Export(Inputs):
    code = (
        "training.export metrics.thresholds stats.roc stats.thresholds imaging.guard "
        "imaging.surround models.manifest models.network_model models.predict datasets.split "
        "study.stages.models"
    )
    each = "models"

    model: Training | ReadyMade
    findings: list[str]
    merged_findings: list[str]
    thresholds: ThresholdRule | None
    notice: str | None

    @classmethod
    def of(cls, config: StudyConfig, name: str = "") -> Self:
        model = config.ready_made[name] or Training.of(config, name)
        return cls(model, config.findings, config.merged_findings, config.thresholds, config.notice)


@dataclass(frozen=True)
class Scoring(Inputs):
    """All that a bundle's predictions follow from, but for the bundle and the films."""

    code = (
        "audit data metrics stats models.bundle models.model models.network models.network_model "
        f"models.predict datasets.partner_file study.scoring {DECODER}"
    )

    model: ModelSettings
    test_cohorts: list[str]
    pooled_cohorts: list[str]
    reported_findings: list[str]


@dataclass(frozen=True)
class Predict(Inputs):
    code = "study.left_out study.repair_cost study.stages.predict"
    each, differs_in_a_trial = "models", True

    scoring: Scoring
    audited_cohort: str
    confounders: list[str]
    hospitals_left_out: int

    @classmethod
    def of(cls, config: StudyConfig, name: str = "") -> Self:
        scoring = _scoring(config, config.ready_made[name] or config.networks[name])
        return cls(scoring, config.audited_cohort, config.confounders, config.hospitals_left_out)


@dataclass(frozen=True)
class Comparable(Inputs):
    """What a repaired model shares with those that it is compared with."""

    code = "audit.transplants study.repair_cost"

    network: ModelSettings
    films: TrainingSet

    @classmethod
    def of(cls, config: StudyConfig, name: str = "") -> Self:
        return cls(config.networks[name], config.training_sets[name])


@dataclass(frozen=True)
class Evaluate(Inputs):
    code = (
        "data metrics stats report.gallery report.plots report.results report.tables report.text "
        f"study.development study.loading study.stages.evaluate {DECODER}"
    )
    differs_in_a_trial = True

    model_names: list[str]
    repeats: Mapping[str, list[str]]
    test_cohorts: list[str]
    cohorts_on_show: list[str]
    findings: list[str]
    merged_findings: list[str]
    prevalence: Prevalence | None
    notice: str | None


@dataclass(frozen=True)
class LabellerSplit(Inputs):
    code = (
        "data.sheets labeller.corpus labeller.markup labeller.sections labeller.sources "
        "labeller.synthetic labeller.words study.stages.labeller"
    )

    corpus: CorpusSettings
    pretrainings: list[Section]


@dataclass(frozen=True)
class LabellerPretraining(Inputs):
    code = f"labeller.encoder labeller.words study.stages.labeller_training {LOOP}"

    encoder: Encoder
    seed: int


@dataclass(frozen=True)
class LabellerTraining(Inputs):
    code = (
        "labeller.corpus labeller.fit labeller.network labeller.understanding models.losses "
        f"training.sampling {RULES} {LabellerPretraining.code}"
    )

    training: TrainingSettings
    hedged: str
    notice: str | None


@dataclass(frozen=True)
class LabellerEvaluation(Inputs):
    code = "labeller stats study.stages.labeller"

    headline: list[str]


STUDY_INPUTS: Mapping[str, type[Inputs]] = {
    "phantoms": Phantoms,
    "ingest": Ingest,
    "split": Split,
    "audit_data": AuditData,
    "bundle": Export,
    "predict": Predict,
    "evaluate": Evaluate,
}
LABELLER_INPUTS: Mapping[str, type[Inputs]] = {
    "split": LabellerSplit,
    "pretrain": LabellerPretraining,
    "train": LabellerTraining,
    "evaluate": LabellerEvaluation,
}


@dataclass(frozen=True)
class Fingerprint:
    """Three hashes, so that a diff of two fingerprints says why a stage reran."""

    code: str
    settings: str
    files: str
    """Of those that the settings point to and dvc.yaml cannot name, such as a backbone's."""

    @property
    def text(self) -> str:
        return f"code {self.code}\nsettings {self.settings}\nfiles {self.files}\n"

    @property
    def sha256(self) -> str:
        return hash_text(self.text)


def fingerprint(study: Folder, inputs: Inputs) -> Fingerprint:
    parts = list(_parts_of(inputs))
    sources = {path for part in parts for path in _source_files(part)}
    sections = (part for part in parts if isinstance(part, Section))
    files = {file_of(path) for section in sections for path in section.files_read(study.folder)}
    read = hash_files(sorted(filter(Path.is_file, files)))
    model = inputs.model if isinstance(inputs, Export) else None
    if isinstance(model, ReadyMade) and (behaviour := model.behaviour(study.folder)):
        read = hash_text(" ".join([read, *behaviour]))
    return Fingerprint(
        _hash_code(sources, study.paths.cache / "code"),
        hash_text(json.dumps(to_jsonable_python(inputs))),
        read,
    )


def fingerprints_of(study: Folder, stages: Mapping[str, type[Inputs]]) -> dict[str, Fingerprint]:
    """Key each as DVC names the stage, such as bundle@chexnet."""
    return {
        f"{stage}@{name}" if name else stage: fingerprint(study, kind.of(study.config, name))
        for stage, kind in stages.items()
        for name in (getattr(study.config, kind.each) if kind.each else [""])
    }


def write_fingerprints(
    study: Folder, stages: Mapping[str, type[Inputs]], *, is_trial: bool = False
) -> None:
    """Mark a trial's, so that neither dvc.lock nor the run cache mistakes its outputs."""
    for key, own in fingerprints_of(study, stages).items():
        is_marked = is_trial and stages[key.partition("@")[0]].differs_in_a_trial
        with replacing(study.paths.fingerprints / key.replace("@", "/")) as partial:
            partial.write_text(own.text + trial.MARK * is_marked)


def scoring_fingerprint(study: StudyFolder, manifest: Manifest) -> str:
    """Hash all that `score_bundle` follows from, besides the bundle itself."""
    own = fingerprint(study, _scoring(study.config, manifest.settings))
    ids = (cohort_id(study.paths.held_out / name) for name in study.config.test_cohorts)
    return hash_text(" ".join([own.code, own.settings, *ids]))


def _scoring(config: StudyConfig, model: ModelSettings) -> Scoring:
    return Scoring(model, config.test_cohorts, config.pooled_cohorts, config.reported_findings)


class Provenance(Record):
    """What a bundle was made from. By this, its stage does only the steps that are out of date."""

    format_version: Literal[1] = 1
    fingerprint: str
    """That of its `Export`."""
    films: list[str]
    """The ids of the development set, and of any films that fix the thresholds."""
    training: str | None
    """The name of its `training_folder`. None for an imported model."""
    bundle: str | None = None
    """The hash that it had when it was exported."""

    @classmethod
    def of(cls, bundle: Path) -> Self | None:
        path = bundle / PROVENANCE_FILE
        return cls.load(path) if path.is_file() else None


def provenance_of(study: StudyFolder, name: str) -> Provenance:
    """Give the provenance that a model's bundle would have if it were exported now."""
    paths, config = study.paths, study.config
    folders = [paths.development, *([paths.calibration] if config.calibration_films else [])]
    return Provenance(
        fingerprint=fingerprint(study, Export.of(config, name)).sha256,
        films=list(map(cohort_id, folders)),
        training=training_folder(study, name).name if config.models[name].is_trained else None,
    )


def is_exported(bundle: Path, provenance: Provenance) -> bool:
    """Tell whether a bundle has this provenance, and is still as it was exported."""
    stored = Provenance.of(bundle)
    wanted = provenance.model_dump() | {"bundle": bundle_hash(bundle)}
    return stored is not None and stored.model_dump() == wanted


def training_folder(study: StudyFolder, name: str) -> Path:
    """Locate, in the cache, the weights that today's films, settings and code give."""
    settings, development = Training.of(study.config, name), load_development(study)
    ids = development.id + settings.films.of(development).id
    return study.paths.trainings / hash_text(fingerprint(study, settings).text + ids)


def _parts_of(value: object) -> Iterator[Inputs | Section]:
    if isinstance(value, Inputs | Section):
        yield value
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    for part in value if isinstance(value, list | tuple) else ():
        yield from _parts_of(part)


def _source_files(part: Inputs | Section) -> Iterator[Path]:
    roots = []
    if isinstance(part, Inputs):
        roots = [PACKAGE.joinpath(*name.split(".")) for name in part.code.split()]
    elif isinstance(part, ModelSettings):
        kinds = (kind for kind in type(part).__mro__ if issubclass(kind, ModelSettings))
        roots = [root for kind in kinds if (root := _package_of(kind))]
    for root in roots:
        yield from root.rglob("*.py") if root.is_dir() else [root.with_suffix(".py")]


def _package_of(architecture: type) -> Path | None:
    """Locate an architecture's code: its folder in `models`, or another distribution's package."""
    top, *rest = architecture.__module__.split(".")
    if top == "cxrgate":
        folder = PACKAGE.joinpath(*rest[:2])
        return folder if folder.is_dir() else None
    module = sys.modules[top]
    return Path(next(iter(getattr(module, "__path__", [module.__file__]))))


def _hash_code(paths: Iterable[Path], cache_folder: Path) -> str:
    """Parsing takes longer than most stages' own work, so the answer is kept under the bytes."""
    sources = sorted(path.read_text(encoding="utf-8") for path in paths)
    key = hash_text("\0".join([sys.version, Path(__file__).read_text(encoding="utf-8"), *sources]))
    if not (kept := cache_folder / key).is_file():
        with replacing(kept) as partial:
            partial.write_text(hash_text("".join(sorted(map(_hash_syntax, sources)))))
    return kept.read_text()


@cache
def _hash_syntax(source: str) -> str:
    return hash_text(ast.unparse(_WithoutWords().visit(ast.parse(source))))


class _WithoutWords(ast.NodeTransformer):
    """Drop docstrings, log lines and the wording of errors. Parsing has dropped the comments."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        match node.value:
            case ast.Constant() | ast.Call(func=ast.Attribute(value=ast.Name(id="log"))):
                return None
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        if isinstance(node.exc, ast.Call):
            node.exc.args = []
        return node
