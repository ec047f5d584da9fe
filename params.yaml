# The smoke study: synthetic phantoms that stage a shortcut. A demonstration, not evidence.
# docs/params.md describes every setting.
name: synthetic-demo
seed: 1
findings: [cardiomegaly, effusion, nodule, pneumonia]

# Each entry is drawn into data/raw/<name>. For a study of real films, write `phantoms: {}`.
phantoms:
  hospital_a:
    patients: 650
    scanner: computed
    # A lead "P", for portable, is on nearly every film with pneumonia, and on few others.
    marked_finding: pneumonia
    marker_correlation: 0.95
    positioning_error: 0.03
  hospital_b:
    patients: 250
    scanner: digital
    marked_finding: pneumonia
    marker_correlation: 0.0
    positioning_error: 0.03

cohorts:
  hospital_a:
    role: internal
    reader: table
    source: data/raw/hospital_a
    hospital: hospital_a
    boxes: {sheet: boxes.csv}
  hospital_b:
    role: external
    reader: table
    source: data/raw/hospital_b
    hospital: hospital_b
    boxes: {sheet: boxes.csv}

split: {validation: 0.12, test: 0.33, seed: 0}

# Both get the same tiny backbone, steps and tuning. docs/models.md has recipes for real films.
models:
  chexnet:
    architecture: chexnet
    backbone: test_resnet
    pretrained: false
    size: 96
    map_stride: 8
    box_cut: tuned
    recipe:
      epochs: 5
      batch_size: 8
      learning_rate: 0.003
      validations: 2
      augmentation: {intensity: 0.2}
      repair: {nuisances: false}
    tuning:
      trials: 2
      epochs: 0.5
      validations: 1
      search:
        learning_rate: {low: 0.002, high: 0.004}
  chexdet:
    architecture: chexdet
    engine: detectron2
    backbone: test_resnet
    pretrained: false
    size: 96
    pyramid_channels: 24
    pyramid_layers: 1
    head_width: 128
    proposals: 16
    sampled_regions: 16
    sampled_anchors: 128
    anchor_iou: 0.5
    recipe:
      epochs: 5
      batch_size: 8
      learning_rate: 0.003
      validations: 2
      augmentation: {intensity: 0.2}
      fit_anchors: true
    tuning:
      trials: 2
      epochs: 0.5
      validations: 1
      search:
        learning_rate: {low: 0.002, high: 0.004}

gates:
  findings: [cardiomegaly, effusion, nodule, pneumonia]
  min_positives: 50
  auc_floor: 0.75
  max_auc_drop: 0.10
  noninferiority_margin: 0.05
  localisation_floor: 0.5
  sensitivity_floor: 0.6
  specificity_floor: 0.6
  confounders: [view]
  correct_for_looks: true
