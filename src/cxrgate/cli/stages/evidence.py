"""A study's evidence on one model, refused if any link from weights to predictions is stale."""

from typing import TYPE_CHECKING

from cxrgate import layout
from cxrgate.errors import InputError

if TYPE_CHECKING:
    from cxrgate.config.study import StudyConfig
    from cxrgate.evaluation.cases import Cases
    from cxrgate.gates.evidence import CohortEvidence, ModelEvidence
    from cxrgate.gates.verdict import Verdict


def stale(what: str) -> InputError:
    return InputError(f"{what}, so the evidence is stale.\nRun `dvc repro` to bring it up to date.")


def current_subject(study: "StudyConfig", model: str) -> dict[str, str]:
    """Hash all that a verdict on this model rests on."""
    from cxrgate.config.study import INTERNAL
    from cxrgate.io.files import hash_file
    from cxrgate.io.tables import Cohort, Origin
    from cxrgate.models.manifest import MANIFEST_FILE, BundleManifest, bundle_hash

    if model not in study.models:
        raise stale(f"{model} is no longer in {layout.PARAMS}")
    manifest = BundleManifest.load(layout.BUNDLES / model / MANIFEST_FILE)
    subject = {
        "bundle": bundle_hash(layout.BUNDLES / model),
        "development": Cohort.content_hash(layout.DEVELOPMENT),
        "flow": hash_file(layout.FLOW),
    }
    if manifest.development_sha256 != subject["development"]:
        raise stale(f"{model} was trained on other films than today's")
    folders = {layout.PREDICTIONS / model / name: name for name in study.test_cohorts}
    if study.gates.shortcut_auc_ceiling is not None:
        folders[layout.AUDITS / model] = INTERNAL
    for folder, name in folders.items():
        if not folder.is_dir():
            raise stale(f"{model} has not been run on {name}")
        subject[f"cohort.{name}"] = Cohort.content_hash(layout.HELD_OUT / name)
        if Origin.load(folder / layout.ORIGIN_FILE) != Origin.of(
            folder, bundle=subject["bundle"], cohort=subject[f"cohort.{name}"]
        ):
            raise stale(f"{folder} does not come from today's weights and films")
    return subject


def current_basis(study: "StudyConfig", model: str) -> str:
    from cxrgate.gates.verdict import basis_of

    return basis_of(current_subject(study, model), study.gates)


def load_gate_verdict(study: "StudyConfig", model: str) -> "Verdict":
    from cxrgate.gates.verdict import Verdict

    verdict = Verdict.load(layout.GATES / f"{model}.json")
    if verdict.basis != current_basis(study, model):
        raise stale(f"The weights, data or policy have changed since {model} was judged")
    return verdict


def load_evidence(study: "StudyConfig", model: str) -> "ModelEvidence":
    from cxrgate.cohorts.counts import Flow
    from cxrgate.config.study import INTERNAL
    from cxrgate.gates.evidence import ModelEvidence, Provenance
    from cxrgate.models.manifest import MANIFEST_FILE, BundleManifest

    manifest = BundleManifest.load(layout.BUNDLES / model / MANIFEST_FILE)
    return ModelEvidence(
        {name: _exam(study, model, name) for name in study.cohorts_in_role("external")},
        _exam(study, model, INTERNAL),
        manifest.thresholds,
        Provenance(Flow.load(layout.FLOW).external, manifest.pretrained_on),
        probed={} if study.gates.shortcut_auc_ceiling is None else _probed(study, model),
    )


def _probed(study: "StudyConfig", model: str) -> dict[str, dict[str, "Cases"]]:
    from cxrgate.audit.figures import BLANKING_PROBES, PROBES_FILE, probed_cases
    from cxrgate.config.study import INTERNAL
    from cxrgate.io.tables import Cohort, load_table

    test = Cohort.load(layout.HELD_OUT / INTERNAL)
    probes = load_table(layout.AUDITS / model / PROBES_FILE)
    return {
        finding: {
            probe: cases
            for probe in BLANKING_PROBES
            if (cases := probed_cases(test, probes, probe, finding))
        }
        for finding in study.gates.findings
    }


def _exam(study: "StudyConfig", model: str, cohort: str) -> "CohortEvidence":
    from cxrgate.gates.evidence import CohortEvidence
    from cxrgate.io.tables import Cohort, Predictions

    predictions = Predictions.load(layout.PREDICTIONS / model / cohort)
    return CohortEvidence.of(
        Cohort.load(layout.HELD_OUT / cohort), predictions, study.gates.findings
    )
