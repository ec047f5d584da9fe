# The study on real films, sized for two cores. docs/datasets.md says where the folders come from.
name: nih
seed: 0
findings: [cardiomegaly, effusion, mass, nodule, pneumonia, pneumothorax]
phantoms: {}

cohorts:
  nih:
    role: internal
    reader: nih
    source: ../../data/raw/nih
    private: false
    # Not part of NIH's download. Without this line, patients are split as `split` says.
    split_sheet: split.csv
  kermany:
    role: external
    reader: folders
    source: ../../data/raw/kermany
    hospital: guangzhou
    private: false
    patient_pattern: 'person\d+|(NORMAL2-)?IM-\d+'
  # No negatives, so it serves localisation only.
  covid_cc:
    role: external
    reader: table
    source: ../../data/raw/covid_cc
    # Many hospitals. Its patients are numbered from 1, as NIH's are.
    hospital: covid_collection
    private: false
    sheet: metadata.csv
    images: images
    columns: {path: filename, patient_id: patientid, pneumonia: finding}
    values:
      ARDS: 1
      COVID-19: 1
      COVID-19, ARDS: 1
      Klebsiella: 1
      Legionella: 1
      Pneumocystis: 1
      Streptococcus: 1
    boxes:
      sheet: derived_boxes.csv
      columns: {image_id: image, finding: label}
      findings: {Consolidation: pneumonia, Ground Glass Opacities: pneumonia, Pneumothorax: null}

split: {validation: 0.15, test: 0.25, seed: 0}

# The recommended recipes, which docs/models.md explains. They were chosen on the validation split.
models:
  chexnet:
    architecture: chexnet
    backbone: efficientnet_b0.ra_in1k
    size: 192
    recipe:
      epochs: 4
      batch_size: 16
      learning_rate: 0.001
      head_learning_rate: 0.002
      validations: 2
      weight_averaging: 0.98
      class_balance: 0.3
      repair: {nuisances: [surround]}
      augmentation: {rotation_degrees: 5, shift: 0.06, zoom: 0.12, intensity: 0.25}
  fpn:
    architecture: fpn
    backbone: efficientnet_b0.ra_in1k
    size: 192
    recipe:
      epochs: 4
      batch_size: 16
      learning_rate: 0.001
      head_learning_rate: 0.002
      validations: 2
      weight_averaging: 0.98
      class_balance: 0.3
      repair: {nuisances: [surround]}
      augmentation: {rotation_degrees: 5, shift: 0.06, zoom: 0.12, intensity: 0.25}
  chexdet:
    architecture: chexdet
    engine: detectron2
    backbone: efficientnet_b0.ra_in1k
    size: 224
    class_map: true
    pyramid_layers: 1
    proposals: 128
    sampled_anchors: 256
    anchor_iou: 0.5
    suppression_iou: 0.3
    average_flips: true
    recipe:
      steps: 1300
      batch_size: 8
      learning_rate: 0.001
      head_learning_rate: 0.0015
      validations: 3
      weight_averaging: 0.99
      class_balance: 0.3
      fit_anchors: true
      freeze_stem: true
      repair: {nuisances: [surround, objects]}
      augmentation: {rotation_degrees: 5, shift: 0.06, zoom: 0.12, intensity: 0.25}

gates:
  # The only finding that the external cohorts label.
  findings: [pneumonia]
  min_positives: 50
  auc_floor: 0.75
  max_auc_drop: 0.10
  noninferiority_margin: 0.05
  localisation_floor: 0.25
  pointing_floor: 0.25
  sensitivity_floor: 0.6
  specificity_floor: 0.6
  confounders: [view]
  correct_for_looks: true
