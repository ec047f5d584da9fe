# The one stage graph. Cohorts and models are entries in params.yaml, so this file needs no edits.
# Each stage depends on a fingerprint of its code and settings, which `configure` writes.
stages:
  configure:
    cmd: cxrgate stage configure
    always_changed: true
    outs:
      - outputs/code

  phantoms:
    foreach: ${phantoms}
    do:
      cmd: cxrgate stage phantoms ${key}
      deps:
        - outputs/code/stages/phantoms/${key}
      params:
        - seed
        - phantoms.${key}
      outs:
        - data/raw/${key}

  label:
    foreach: ${cohorts}
    do:
      cmd: cxrgate stage label ${key}
      deps:
        - outputs/code/stages/label/${key}
      outs:
        - data/labels/${key}

  ingest:
    foreach: ${cohorts}
    do:
      cmd: cxrgate stage ingest ${key}
      deps:
        - outputs/code/stages/ingest/${key}
        - ${item.source}
        - data/labels/${key}
      params:
        - findings
        - cohorts.${key}
      outs:
        - data/cohorts/${key}

  validate:
    foreach: ${cohorts}
    do:
      cmd: cxrgate stage validate ${key}
      deps:
        - outputs/code/stages/validate/${key}
        - data/cohorts/${key}
      outs:
        - outputs/validation/${key}.json

  preflight:
    cmd: cxrgate stage preflight
    deps:
      - outputs/code/stages/preflight
    params:
      - models
    outs:
      - outputs/networks.json

  pack:
    foreach: ${cohorts}
    do:
      cmd: cxrgate stage pack ${key}
      deps:
        - outputs/code/stages/pack/${key}
        - outputs/networks.json
        - outputs/validation/${key}.json
        - data/cohorts/${key}
      outs:
        - outputs/packing/${key}.json

  leakage:
    cmd: cxrgate stage leakage
    deps:
      - outputs/code/stages/leakage
      - outputs/validation
      - data/cohorts
    params:
      - cohorts
      - split
    outs:
      - data/splits/overlaps.parquet

  split:
    cmd: cxrgate stage split
    deps:
      - outputs/code/stages/split
      - outputs/networks.json
      - outputs/packing
      - data/cohorts
      - data/splits/overlaps.parquet
    params:
      - findings
      - cohorts
      - split
    outs:
      - data/splits/development
      - data/splits/calibration
      - data/splits/held_out
      - outputs/flow.json

  audit_data:
    cmd: cxrgate stage audit_data
    deps:
      - outputs/code/stages/audit_data
      - data/splits/development
    outs:
      - outputs/data_audit

  tune:
    foreach: ${models}
    do:
      cmd: cxrgate stage tune ${key}
      deps:
        - outputs/code/stages/tune/${key}
        - data/splits/development
      params: [seed, findings, "models.${key}"]
      outs:
        - outputs/tuning/${key}.json

  train:
    foreach: ${models}
    do:
      cmd: cxrgate stage train ${key}
      deps:
        - outputs/code/stages/train/${key}
        - outputs/tuning/${key}.json
        - data/splits/development
      params: [seed, findings, "models.${key}"]
      outs:
        - outputs/training/${key}

  seal:
    foreach: ${models}
    do:
      cmd: cxrgate stage seal ${key}
      deps:
        - outputs/code/stages/seal/${key}
        - outputs/training/${key}
        - data/splits/development
      params: [phantoms, gates.findings]
      outs:
        - outputs/bundles/${key}

  predict:
    foreach: ${models}
    do:
      cmd: cxrgate stage predict ${key}
      deps:
        - outputs/code/stages/predict/${key}
        - outputs/bundles/${key}
        - data/splits/held_out
      outs:
        - outputs/predictions/${key}

  audit:
    foreach: ${models}
    do:
      cmd: cxrgate stage audit ${key}
      deps:
        - outputs/code/stages/audit/${key}
        - outputs/bundles/${key}
        - outputs/predictions/${key}/internal
        - data/splits/development
        - data/splits/held_out/internal
      params: [gates.findings]
      outs:
        - outputs/audits/${key}

  evaluate:
    cmd: cxrgate stage evaluate
    deps:
      - outputs/code/stages/evaluate
      - outputs/networks.json
      - outputs/bundles
      - outputs/predictions
      - data/splits/held_out
    params:
      - findings
      - gates.findings
    outs:
      - outputs/metrics.csv
      - outputs/comparisons.csv
      - outputs/metrics.json
      - outputs/subgroups.csv
      - outputs/over_seeds.csv
      - outputs/results.md
      - outputs/curves
      - outputs/plots

  gallery:
    cmd: cxrgate stage gallery
    deps:
      - outputs/code/stages/gallery
      - outputs/networks.json
      - outputs/bundles
      - outputs/predictions
      - data/splits/held_out
    params:
      - cohorts
    outs:
      - outputs/gallery
      - outputs/pseudonyms.csv

  paper:
    cmd: cxrgate stage paper
    deps:
      - outputs/code/stages/paper
      - outputs/metrics.csv
      - outputs/comparisons.csv
      - outputs/gallery
    outs:
      - outputs/paper

  gate:
    cmd: cxrgate stage gate
    deps:
      - outputs/code/stages/gate
      - outputs/networks.json
      - outputs/bundles
      - outputs/predictions
      - outputs/audits
      - outputs/flow.json
      - data/splits/held_out
    params:
      - gates
    outs:
      - outputs/gates

  promote:
    cmd: cxrgate stage promote
    always_changed: true
    deps:
      - outputs/data_audit
      - outputs/gates
      - outputs/metrics.csv
      - outputs/gallery
      - outputs/paper

metrics:
  - outputs/metrics.json

plots:
  - outputs/curves/roc.csv:
      template: curves
      title: ROC, ${name}
      x: false_positive_rate
      y: sensitivity
  - outputs/curves/froc.csv:
      template: curves
      title: FROC, ${name}
      x: false_marks_per_film
      y: lesion_sensitivity
