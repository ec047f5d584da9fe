"""The files in outputs/code, through which DVC sees a change to a stage's code or settings."""

from collections.abc import Iterable, Mapping

from cxrgate.data.files import hash_files, hash_text
from cxrgate.study.fingerprints import Configured, Fingerprint, fingerprint, hash_code
from cxrgate.study.paths import Paths
from cxrgate.study.stages import Stage
from cxrgate.study.syntax import definitions_of

# The first release's dvc.yaml, which studies still hold, has one file for each of these groups.
GROUPS = {
    "phantoms": ("phantoms",),
    "cohorts": ("ingest", "validate", "pack", "leakage", "split"),
    "models": ("preflight", "tune", "train", "seal", "predict"),
    "audit": ("audit",),
    "evaluation": ("evaluate",),
    "gallery": ("gallery",),
    "gates": ("gate",),
}
# Always counted, so that a study's first model of another architecture retrains no other.
OUR_ARCHITECTURES = (
    *("cxrgate.models.chexdet", "cxrgate.models.chexnet"),
    *(
        "cxrgate.models.imported.function",
        "cxrgate.models.imported.onnx_file",
        "cxrgate.models.imported.scores",
    ),
)


def fingerprints_of(study: Configured, stages: Iterable[Stage]) -> dict[str, Fingerprint]:
    """Key each as DVC names the stage, such as train@chexnet."""
    return {
        "@".join(filter(None, [stage.name, name])): fingerprint(study, stage.module, name)
        for stage in stages
        if not stage.always_runs
        for name in (getattr(study.config, stage.each) if stage.each else [None])
    }


def write_fingerprints(
    paths: Paths, fingerprints: Mapping[str, Fingerprint], groups: Mapping[str, str]
) -> None:
    texts = {f"stages/{key.replace('@', '/')}": one.text for key, one in fingerprints.items()}
    for name, text in (texts | dict(groups)).items():
        (paths.fingerprints / name).parent.mkdir(parents=True, exist_ok=True)
        (paths.fingerprints / name).write_text(text)


def first_release_groups(fingerprints: Mapping[str, Fingerprint]) -> dict[str, str]:
    """A group is shared by all models or cohorts, so one's settings must stay out of it.

    That dvc.yaml watches the params themselves. In place of what follows from them, a group covers
    the code that derives it.
    """
    deriving = definitions_of("cxrgate.study.config.StudyConfig")[0].text
    texts = {"paper": fingerprints["paper"].text}
    texts |= {
        f"labels/{key.partition('@')[2]}": one.text
        for key, one in fingerprints.items()
        if key.startswith("label@")
    }
    for group, stages in GROUPS.items():
        members = [one for key, one in fingerprints.items() if key.partition("@")[0] in stages]
        roots = {root for one in members for root in one.roots}
        code = hash_code([*roots, *(OUR_ARCHITECTURES if group in ("models", "audit") else ())])
        files = hash_files(sorted({path for one in members for path in one.files}))
        texts[group] = hash_text(deriving + code + files) + "\n"
    return texts


def first_release_labeller_groups(fingerprints: Mapping[str, Fingerprint]) -> dict[str, str]:
    hashes = {
        "labeller": hash_code(root for one in fingerprints.values() for root in one.roots),
        "sources": hash_files(fingerprints["split"].files),
        "encoder": hash_files(fingerprints["pretrain"].files),
    }
    return {group: digest + "\n" for group, digest in hashes.items()}
