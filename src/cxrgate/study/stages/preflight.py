"""Build and run every network once, so that no bad backbone waits behind a long training."""

import json
import logging

from cxrgate.errors import InputError
from cxrgate.models.backbones import dropped_outputs
from cxrgate.models.config import ModelConfig
from cxrgate.models.network_model import try_network
from cxrgate.models.ready_made import Runnable
from cxrgate.study.api import Study
from cxrgate.study.ready_made import try_ready_made

log = logging.getLogger(__name__)


def run(study: Study) -> None:
    networks = {}
    for model, config in study.config.models.items():
        if isinstance(config, ModelConfig):
            _try_trainable(study, model, config)
        elif isinstance(config, Runnable):
            try:
                log.info(f"{model}: {try_ready_made(study, config)}")
            except InputError as error:
                raise InputError(f"models.{model}: {error}") from error
        networks[model] = config.model_dump(mode="json", exclude={"recipe", "tuning"})
    study.paths.outputs.mkdir(exist_ok=True)
    study.paths.networks.write_text(json.dumps(networks, indent=2) + "\n")


def _try_trainable(study: Study, model: str, config: ModelConfig) -> None:
    findings = len(study.config.training_sets[model].findings)
    parameters = try_network(config.within(study.folder), findings, origin=f"models.{model}")
    kind = " on ".join(filter(None, [config.network.architecture, config.network.backbone]))
    log.info(f"{model}: {kind}, {parameters:,} parameters")
    if config.pretrained and (outputs := dropped_outputs(config.network.within(study.folder))):
        log.warning(
            f"Warning: the backbone of {model} has a head with {outputs} outputs, which is "
            "dropped. A new one is trained, so the result is not the model that was saved.\n"
            "To validate that as it is, use `architecture: python` or `onnx`: see "
            "docs/ready-made.md."
        )
