"""The label sets that a report labeller can be asked for by name."""

from cxrgate.data.findings import DEFAULT_FINDINGS

HEDGE = "possible_diagnosis"

# Zhu et al.'s 37 findings. They lack pneumonia and tuberculosis, and merge mass with nodule.
PAPER_FINDINGS = """
    airspace_opacification aortic_calcification apical_fibrosis atelectasis bone_lesion
    bronchial_changes bulla cardiac_calcification cardiomegaly cavitating_lung_lesion
    clavicle_fracture dextrocardia dilated_bowel emphysema extrapleural_soft_tissue_abnormality
    ground_glass_opacification hemidiaphragm_elevated hernia hyperexpanded_lungs
    interstitial_shadowing mediastinum_displaced medical_devices paraspinal_mass
    paratracheal_hilar_enlargement parenchymal_lesion pleural_abnormality pleural_effusion
    pneumomediastinum pneumoperitoneum pneumothorax rib_fracture scoliosis subcutaneous_emphysema
    unfolded_aorta upper_lobe_blood_diversion volume_loss widened_mediastinum
"""
# Their other eight describe a segment and not the patient, so a hedge leaves them as they are.
REMARKS = (
    "abnormal_non_clinically_important",
    "comparison",
    "normal",
    "other",
    HEDGE,
    "recommendation",
    "technical_issue",
    "undefined_sentence",
)

LABEL_SETS = {"nine_findings": DEFAULT_FINDINGS, "paper_45": (*PAPER_FINDINGS.split(), *REMARKS)}


def expanded(names: list[str]) -> list[str]:
    """Replace each set's name by its labels.

    >>> len(expanded(["paper_45"])), len(expanded(["paper_45", "nine_findings", "goitre"]))
    (45, 52)
    """
    return list(dict.fromkeys(label for name in names for label in LABEL_SETS.get(name, [name])))
