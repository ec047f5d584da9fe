# The smoke study: synthetic phantoms that stage a shortcut. A demonstration, not evidence.
# docs/params.md describes every setting.
name: synthetic-demo
seed: 1
findings: [cardiomegaly, effusion, nodule, pneumonia]

# Each entry is drawn into data/raw/<name>. For a study of real films, write `phantoms: {}`.
phantoms:
  hospital_a: {patients: 900, scanner: computed, marker_correlation: 0.95}
  hospital_b: {patients: 400, scanner: digital, marker_correlation: 0.0}

cohorts:
  hospital_a:
    role: internal
    reader: table
    source: data/raw/hospital_a
    boxes: {sheet: boxes.csv}
    private: false
  hospital_b:
    role: external
    reader: table
    source: data/raw/hospital_b
    boxes: {sheet: boxes.csv}
    private: false

split: {validation: 0.12, test: 0.33, seed: 0}

models:
  chexnet:
    architecture: chexnet
    backbone: densenet121
    pretrained: false
    size: 96
    recipe:
      epochs: 3
      batch_size: 16
      learning_rate: 0.001
      validations: 3
      augmentation: {intensity: 0.2}
    tuning:
      trials: 3
      epochs: 0.4
      search:
        learning_rate: {low: 0.0005, high: 0.002}
  chexdet:
    architecture: chexdet
    engine: detectron2
    backbone: efficientnet_b0
    pretrained: false
    size: 96
    pyramid_channels: 48
    pyramid_layers: 1
    proposals: 32
    recipe:
      epochs: 5
      batch_size: 8
      learning_rate: 0.002
      validations: 3
      # On a CPU, EfficientNet's depthwise convolutions are slower in bfloat16.
      precision: fp32
      augmentation: {intensity: 0.2}
    tuning:
      trials: 3
      epochs: 0.4
      search:
        learning_rate: {low: 0.0015, high: 0.003}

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
