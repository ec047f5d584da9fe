# The one stage graph. Cohorts and models are entries in params.yaml, so this file needs no edits.
# Stages depend on hashes of the code that they run, which `configure` writes to outputs/code.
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
        - outputs/code/phantoms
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
        - outputs/code/labels/${key}
      outs:
        - data/labels/${key}

  ingest:
    foreach: ${cohorts}
    do:
      cmd: cxrgate stage ingest ${key}
      deps:
        - outputs/code/cohorts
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
        - outputs/code/cohorts
        - data/cohorts/${key}
      outs:
        - outputs/validation/${key}.json

  preflight:
    cmd: cxrgate stage preflight
    deps:
      - outputs/code/models
    params:
      - models
    outs:
      - outputs/networks.json

  pack:
    foreach: ${cohorts}
    do:
      cmd: cxrgate stage pack ${key}
      deps:
        - outputs/code/cohorts
        - outputs/networks.json
        - outputs/validation/${key}.json
        - data/cohorts/${key}
      outs:
        - outputs/packing/${key}.json

  leakage:
    cmd: cxrgate stage leakage
    deps:
      - outputs/code/cohorts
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
      - outputs/code/cohorts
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
      - data/splits/held_out
      - outputs/flow.json

  tune:
    foreach: ${models}
    do:
      cmd: cxrgate stage tune ${key}
      deps:
        - outputs/code/models
        - data/splits/development
      params: [seed, findings, "models.${key}"]
      outs:
        - outputs/tuning/${key}.json

  train:
    foreach: ${models}
    do:
      cmd: cxrgate stage train ${key}
      deps:
        - outputs/code/models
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
        - outputs/code/models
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
        - outputs/code/models
        - outputs/bundles/${key}
        - data/splits/held_out
      outs:
        - outputs/predictions/${key}

  audit:
    foreach: ${models}
    do:
      cmd: cxrgate stage audit ${key}
      deps:
        - outputs/code/audit
        - outputs/code/models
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
      - outputs/code/evaluation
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
      - outputs/results.md
      - outputs/curves
      - outputs/plots

  gallery:
    cmd: cxrgate stage gallery
    deps:
      - outputs/code/gallery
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
      - outputs/code/paper
      - outputs/metrics.csv
      - outputs/comparisons.csv
      - outputs/gallery
    outs:
      - outputs/paper

  gate:
    cmd: cxrgate stage gate
    deps:
      - outputs/code/gates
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
