"""All that is known of one of a study's models before its first step."""

from cxrgate.data.cohort import Cohort
from cxrgate.data.files import hash_text
from cxrgate.migrations.cohort import parquet_hash
from cxrgate.models.backbones import with_backbone_definition
from cxrgate.study.api import Study
from cxrgate.study.fingerprints import fingerprint
from cxrgate.training.loop import describe_environment
from cxrgate.training.records import Lineage, TuningRecord


def trace_lineage(
    study: Study, name: str, stage: str, seen: Cohort, tuning: TuningRecord
) -> tuple[Lineage, str]:
    """Also give the key under which the work of this stage's module may be taken up again."""
    findings = study.config.training_sets[name].findings
    config = tuning.applied_to(study.config.trained_models[name]).fitted_to(seen, findings)
    network = with_backbone_definition(config.network, study.folder)
    own = fingerprint(study, stage, name)
    data = parquet_hash(study.paths.development)
    lineage = Lineage(
        **dict(
            describe_environment(
                config.recipe, study.device, study.folder, code=own.code, data=data
            )
        ),
        config=config.model_copy(update={"network": network}),
        findings=findings,
        seed=study.config.seeds[name],
        tuning=tuning,
    )
    return lineage, hash_text(lineage.key + own.text)
