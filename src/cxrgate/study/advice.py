"""What to do after a refusal, with commands that run as they are printed."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from cxrgate.data.settings import read_settings, uses_aliases
from cxrgate.gates.shortcuts import Shortcuts
from cxrgate.gates.verdict import Outcome, Verdict
from cxrgate.gates.wording import Say
from cxrgate.metrics.validation import CHANCE, ValidationFigures
from cxrgate.models.recipe import Nuisance
from cxrgate.report.text import as_command
from cxrgate.study.loading import StudyFolder, load_development, load_manifest
from cxrgate.study.paths import PARAMS
from cxrgate.study.trial import lasting_folder
from cxrgate.study.uncommitted import commit_command

COMPARE = "dvc exp show --only-changed --drop 'Created|data/|outputs/'"
FEW_STEPS, LONGER = 1000, 3

type Changes = dict[str, object]
"""New values, by their dotted keys under a model's `recipe`."""


def shortcuts_in(verdict: Verdict) -> Iterator[str | None]:
    """Yield each column that a model was refused for and can be balanced, and None for pixels."""
    for check in verdict.checks:
        if check.gate == Shortcuts.name and check.outcome == Outcome.FAIL:
            column, advice = check.why.values.get("column"), check.why.values.get("advice")
            if column is None:
                yield None
            elif isinstance(advice, dict) and advice["code"] == Say.BALANCE.code:
                yield str(column)


def repair_for(study: StudyFolder, name: str, shortcuts: Iterable[str | None]) -> Changes:
    """Switch on the repairs for `shortcuts_in` a verdict, as far as they are off and can work."""
    if (model := study.config.trained_models.get(name)) is None:
        return {}
    repair, shortcuts = model.recipe.repair, list(shortcuts)
    changes: Changes = {}
    if None in shortcuts and set(repair.kinds) != set(get_args(Nuisance)):
        changes["repair.nuisances"] = True
    known = load_development(study).images.columns
    if columns := {own for own in shortcuts if own and own in known} - set(repair.balance):
        changes["repair.balance"] = [*repair.balance, *sorted(columns)]
    return changes


def longer_training(study: StudyFolder, name: str) -> Changes:
    """Lengthen a training that is short, and leave any other as it is."""
    if name not in study.config.trained_models or _steps(study, name) >= FEW_STEPS:
        return {}
    recipe = study.config.trained_models[name].recipe
    if recipe.epochs:
        return {"epochs": round(LONGER * recipe.epochs, 6)}
    return {"steps": LONGER * _steps(study, name)}


def causes_of_no_skill(study: StudyFolder, name: str, figures: ValidationFigures) -> str:
    """List the likely causes, with those first that the figures or the recipe point to."""
    causes = []
    if figures.is_constant:
        causes.append("it gives every film the same score, so its input or its weights are broken")
    elif figures.auc and (figures.auc.high or 1) < CHANCE:
        causes.append("it scores well films above ill ones, as if a label or output were reversed")
    if model := study.config.trained_models.get(name):
        # The surround holds none of the chest.
        if set(model.recipe.repair.kinds) - {"surround"}:
            causes.append("the repair hides the disease, or needs more steps")
        if (steps := _steps(study, name)) < FEW_STEPS:
            causes.append(f"{steps:,} {'step is' if steps == 1 else 'steps are'} too few")
        if not model.pretrained:
            causes.append("it starts from random weights")
        causes.append(f"a learning rate of {_learning_rate(study, name):.2g} does not suit it")
    elif study.config.models[name].can_run:
        causes.append("its preprocessing, or the order of its outputs, is not its maker's")
    else:
        causes.append("its scores are under the wrong ids or headings")
    causes.append("the labels do not belong to these films")
    return f"{name} has no skill on validation films. Likely causes: {'; '.join(causes)}."


def how_to_try(study: StudyFolder, changes: Mapping[str, Changes]) -> list[str]:
    """Give the lines that start a trial for each model that has changes."""
    written = {str(name): own for name, own in read_settings(study.paths.params)["models"].items()}
    # A model that repeats another has no recipe of its own.
    by_original: dict[str, Changes] = {}
    for name, own in changes.items():
        if own:
            by_original.setdefault(str(written[name].get("repeats", name)), {}).update(own)
    if not by_original:
        return []
    opening, commands = "Try this, which uses development films only and spends no look:", []
    if uses_aliases(study.paths.params):
        edits = ", ".join(
            f"models.{name}.recipe.{key} to {json.dumps(value)}"
            for name, own in by_original.items()
            for key, value in own.items()
        )
        opening = f"In {PARAMS}, whose aliases `-S` would mishandle, set {edits}. Then try it:"
        commands.append("dvc exp run")
    else:
        for name, own in by_original.items():
            options = (f"-S {shlex.quote(_override(name, *change))}" for change in own.items())
            commands.append(f"dvc exp run {' '.join(options)}")
    first = filter(None, [commit_command(lasting_folder(study.folder))])
    return [opening, *map(as_command, [*first, *commands])]


def how_to_choose(trial: str | None = None) -> list[str]:
    return [
        f"Compare the trials, and have {'this one' if trial else 'the best'} judged:",
        as_command(COMPARE),
        as_command(f"dvc exp apply {shlex.quote(trial) if trial else 'NAME'} && dvc repro"),
    ]


def _override(model: str, key: str, value: object) -> str:
    """Spell a setting in Hydra's grammar, where `++` sets a key whether or not it is there.

    >>> _override("net", "repair.balance", ["view"])
    '++models.net.recipe.repair.balance=["view"]'
    >>> _override("3d", "epochs", 6)
    '++models={3d:{recipe:{epochs:6}}}'
    """
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if re.match("[A-Za-z]", model):
        return f"++models.{model}.recipe.{key}={text}"
    # No part of a dotted key may start with a digit.
    for part in reversed([model, "recipe", *key.split(".")]):
        text = f"{{{part}:{text}}}"
    return f"++models={text}"


def _steps(study: StudyFolder, name: str) -> int:
    training = study.config.training_sets[name].of(load_development(study)).in_splits("train")
    return study.config.trained_models[name].recipe.steps_for(len(training.images))


def _learning_rate(study: StudyFolder, name: str) -> float:
    """Give the one that it was trained with, which tuning may have chosen."""
    summary = load_manifest(study, name).training
    return (summary or study.config.trained_models[name]).recipe.learning_rate
