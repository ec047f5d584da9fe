"""Build and run every network once, so that no bad backbone waits behind a long training."""

import json
import logging

from cxrgate.models.build import try_network
from cxrgate.study.api import Study

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    networks = {}
    for model, config in study.config.models.items():
        findings = len(study.config.training_sets[model].findings)
        parameters = try_network(config.within(study.folder), findings, origin=f"models.{model}")
        kind = " on ".join(filter(None, [config.network.architecture, config.network.backbone]))
        log.info(f"{model}: {kind}, {parameters:,} parameters")
        networks[model] = config.model_dump(mode="json", exclude={"recipe", "tuning"})
    study.paths.outputs.mkdir(exist_ok=True)
    study.paths.networks.write_text(json.dumps(networks, indent=2) + "\n")
