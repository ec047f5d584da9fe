# The study of Luo et al., with your own boxed cohort in place of their private one.
# Its eleven trainings need a GPU. docs/paper.md says what goes in each folder.
name: paper
seed: 0
findings:
  - aortic_calcification
  - cardiomegaly
  - effusion
  - fracture
  - mass
  - nodule
  - pneumonia
  - pneumothorax
  - tuberculosis
phantoms: {}

cohorts:
  own:
    role: internal
    reader: table
    source: ../../data/raw/own
    hospital: own
    boxes: {sheet: boxes.csv}
  chexpert:
    role: extra
    reader: chexpert
    source: ../../data/raw/chexpert
    # Left as nodule_or_mass, this output would replace the maximum of nodule and mass.
    terms: {Lung Lesion: lung_lesion}
    extra_findings:
      - atelectasis
      - consolidation
      - edema
      - enlarged_cardiomediastinum
      - lung_lesion
      - lung_opacity
      - pleural_other
      - support_devices
  nih_google:
    role: external
    reader: nih_google
    source: ../../data/raw/nih
    private: false
  padchest:
    role: external
    reader: padchest
    source: ../../data/raw/padchest
    private: false
  nih_boxes:
    role: external
    reader: nih
    source: ../../data/raw/nih
    private: false
    only: {boxed: ["yes"]}

split: {validation: 0.1, test: 0.1, seed: 0}

# Each model is written out in full, since `dvc exp run -S` mishandles YAML anchors.
models:
  chexnet_100:
    architecture: chexnet
    backbone: densenet121
    size: 512
    recipe:
      epochs: 25
      validations: 25
      batch_size: 48
      optimiser: adam
      learning_rate: 0.001
      weight_decay: 0
      schedule: cosine_restarts
  chexnet_80:
    fraction: 0.8
    architecture: chexnet
    backbone: densenet121
    size: 512
    recipe:
      epochs: 25
      validations: 25
      batch_size: 48
      optimiser: adam
      learning_rate: 0.001
      weight_decay: 0
      schedule: cosine_restarts
  chexnet_60:
    fraction: 0.6
    architecture: chexnet
    backbone: densenet121
    size: 512
    recipe:
      epochs: 25
      validations: 25
      batch_size: 48
      optimiser: adam
      learning_rate: 0.001
      weight_decay: 0
      schedule: cosine_restarts
  chexnet_40:
    fraction: 0.4
    architecture: chexnet
    backbone: densenet121
    size: 512
    recipe:
      epochs: 25
      validations: 25
      batch_size: 48
      optimiser: adam
      learning_rate: 0.001
      weight_decay: 0
      schedule: cosine_restarts
  chexnet_20:
    fraction: 0.2
    architecture: chexnet
    backbone: densenet121
    size: 512
    recipe:
      epochs: 25
      validations: 25
      batch_size: 48
      optimiser: adam
      learning_rate: 0.001
      weight_decay: 0
      schedule: cosine_restarts
  chexnet_100_plus:
    extra_cohorts: [chexpert]
    architecture: chexnet
    backbone: densenet121
    size: 512
    recipe:
      epochs: 25
      validations: 25
      batch_size: 48
      optimiser: adam
      learning_rate: 0.001
      weight_decay: 0
      schedule: cosine_restarts

  chexdet_100:
    architecture: chexdet
    # The paper doesn't say which EfficientNet, or how large its heads are. The pyramid is
    # EfficientDet-D2's, and the heads have detectron2's own sizes.
    backbone: efficientnet_b2
    size: 768
    pyramid_channels: 112
    pyramid_layers: 5
    proposals: 1000
    sampled_regions: 512
    sampled_anchors: 256
    head_width: 1024
    recipe:
      steps: 120000
      validations: 24
      batch_size: 3
      optimiser: sgd
      learning_rate: 0.005
      weight_decay: 0.0001
      schedule: steps
  chexdet_80:
    fraction: 0.8
    architecture: chexdet
    backbone: efficientnet_b2
    size: 768
    pyramid_channels: 112
    pyramid_layers: 5
    proposals: 1000
    sampled_regions: 512
    sampled_anchors: 256
    head_width: 1024
    recipe:
      steps: 120000
      validations: 24
      batch_size: 3
      optimiser: sgd
      learning_rate: 0.005
      weight_decay: 0.0001
      schedule: steps
  chexdet_60:
    fraction: 0.6
    architecture: chexdet
    backbone: efficientnet_b2
    size: 768
    pyramid_channels: 112
    pyramid_layers: 5
    proposals: 1000
    sampled_regions: 512
    sampled_anchors: 256
    head_width: 1024
    recipe:
      steps: 120000
      validations: 24
      batch_size: 3
      optimiser: sgd
      learning_rate: 0.005
      weight_decay: 0.0001
      schedule: steps
  chexdet_40:
    fraction: 0.4
    architecture: chexdet
    backbone: efficientnet_b2
    size: 768
    pyramid_channels: 112
    pyramid_layers: 5
    proposals: 1000
    sampled_regions: 512
    sampled_anchors: 256
    head_width: 1024
    recipe:
      steps: 120000
      validations: 24
      batch_size: 3
      optimiser: sgd
      learning_rate: 0.005
      weight_decay: 0.0001
      schedule: steps
  chexdet_20:
    fraction: 0.2
    architecture: chexdet
    backbone: efficientnet_b2
    size: 768
    pyramid_channels: 112
    pyramid_layers: 5
    proposals: 1000
    sampled_regions: 512
    sampled_anchors: 256
    head_width: 1024
    recipe:
      steps: 120000
      validations: 24
      batch_size: 3
      optimiser: sgd
      learning_rate: 0.005
      weight_decay: 0.0001
      schedule: steps

paper:
  compared: [chexnet_100, chexnet_100_plus, chexdet_20, chexdet_100]
  classification: [nih_google, padchest]
  localisation: [nih_boxes]
  reads: ../../data/raw/reads.csv

# The paper gates nothing, so these limits are ours.
gates:
  findings: [cardiomegaly, effusion, nodule_or_mass, pneumothorax]
  min_positives: 50
  auc_floor: 0.75
  max_auc_drop: 0.10
  noninferiority_margin: 0.05
  localisation_floor: 0.25
  sensitivity_floor: 0.6
  specificity_floor: 0.6
  confounders: [view]
  correct_for_looks: true
  # A radiologist drew the boxes of nih_boxes, but its labels were mined from reports.
  accept_model_labels: true
