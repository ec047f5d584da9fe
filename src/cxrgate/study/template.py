"""Start a study from the synthetic one."""

import logging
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


def create_study(folder: Path) -> None:
    if folder.exists() and {path.name for path in folder.iterdir()} - {".git"}:
        raise InputError(
            f"{folder} is not empty. Name a new folder, so that nothing is overwritten."
        )
    if shutil.which("git") is None:
        raise InputError("git is not installed, and DVC keeps a study's history in it. Install it.")
    for source, name in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / source, folder / name)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)

    if find_spec("detectron2") is None:
        params = (folder / PARAMS).read_text(encoding="utf-8")
        params = params.replace("engine: detectron2", "engine: torchvision")
        (folder / PARAMS).write_text(params, encoding="utf-8")
        log.info(f"detectron2 is not installed, so {PARAMS} says `engine: torchvision`.")
