"""A report labeller's folder, as the stages of its own dvc.yaml see it."""

from pathlib import Path

from cxrgate.labeller.config import LabellerConfig
from cxrgate.labeller.records import settings_of
from cxrgate.study.paths import LabellerPaths


class LabellerStudy:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.paths = LabellerPaths(self.folder)
        self.config = LabellerConfig.load(self.paths.params)

        # For MLflow alone, so a stage that reads them here is not rerun when they change.
        self.name = self.config.name
        self.logged_settings = settings_of(self.config)
