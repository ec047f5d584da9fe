"""Start a study from a template."""

import logging
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from cxrgate.errors import InputError
from cxrgate.study.paths import PARAMS

log = logging.getLogger(__name__)

# Links to the checkout's own files, which a wheel replaces with copies. The DVC config is no link,
# since the checkout's may name a remote.
TEMPLATE = Path(__file__).parents[1] / "template"
FILES = {
    "graph": "dvc.yaml",
    "params": PARAMS,
    "data_readme": "data/README.md",
    "gitignore": ".gitignore",
    "dvcignore": ".dvcignore",
    "dvc_config": ".dvc/config",
    "dvc_gitignore": ".dvc/.gitignore",
    "curves": ".dvc/plots/curves.json",
}
DEMO = "demo"
FURTHER_FILES = {"python": {"function": "models/candidate/model.py"}}
_THEN = f"Then edit {PARAMS}, and run `dvc repro`."
_THEN_DECLARE = f"Then edit {PARAMS}, fill in its `trained_on`, and run `dvc repro`."
_SITE = "Put the films and their labels.csv in data/raw/site"
NEXT_STEPS = {
    DEMO: "Run `dvc repro` there. For a study of your own films or model, see --for in --help.",
    "films": "Put your hospital's films and their labels.csv in data/raw/home, and another "
    f"hospital's in data/raw/away. {_THEN}",
    "scores": "Put the labels in data/raw/site/labels.csv, and the vendor's scores in "
    f"data/raw/vendor/site.csv. {_THEN_DECLARE}",
    "onnx": f"{_SITE}, and the model at data/raw/model.onnx. {_THEN_DECLARE}",
    "python": f"{_SITE}, and the checkpoint in models/candidate, beside a model.py to adapt. "
    + _THEN_DECLARE,
}


def create_study(folder: Path, kind: str = DEMO, *, boxes: bool = False) -> None:
    if boxes and kind != "films":
        raise InputError("--boxes adds a detector to a study of your own films. Add --for films.")
    if folder.exists() and {path.name for path in folder.iterdir()} - {".git"}:
        raise InputError(
            f"{folder} is not empty. Name a new folder, so that nothing is overwritten."
        )
    if shutil.which("git") is None:
        raise InputError("git is not installed, and DVC keeps a study's history in it. Install it.")
    for source, name in (FILES | FURTHER_FILES.get(kind, {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / source, folder / name)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)

    if kind != DEMO:
        _write_own_params(folder, kind, boxes=boxes)
    if kind in (DEMO, "films") and find_spec("detectron2") is None:
        params = (folder / PARAMS).read_text(encoding="utf-8")
        params = params.replace("engine: detectron2", "engine: torchvision")
        (folder / PARAMS).write_text(params, encoding="utf-8")
        log.info(f"detectron2 is not installed, so {PARAMS} says `engine: torchvision`.")


def _write_own_params(folder: Path, kind: str, *, boxes: bool) -> None:
    """Name the study after its folder, and make the folders that it reads."""
    params = (TEMPLATE / f"params_{kind}").read_text(encoding="utf-8")
    if boxes:
        params = re.sub(r"^#\+|^#.*\"#\+\".*\n", "", params, flags=re.MULTILINE)
    if name := "-".join(re.findall("[A-Za-z0-9]+", folder.resolve().name)):
        params = params.replace("name: my-study", f'name: "{name}"')
    (folder / PARAMS).write_text(params, encoding="utf-8")
    for source in re.findall(r"source: ([\w/]+)$", params, re.MULTILINE):
        (folder / source).mkdir(parents=True, exist_ok=True)
