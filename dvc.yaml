# The one stage graph. Cohorts and models are entries in params.yaml, so this file needs no edits.
# Each stage depends on a fingerprint of its code, settings and files, which `configure` writes.
stages:
  configure:
    cmd: cxrgate stage configure
    always_changed: true
    outs:
      - outputs/fingerprints

  phantoms:
    foreach: ${phantoms}
    do:
      cmd: cxrgate stage phantoms ${key}
      deps:
        - outputs/fingerprints/phantoms/${key}
      params: [seed, "phantoms.${key}"]
      outs:
        - data/raw/${key}

  ingest:
    foreach: ${cohorts}
    do:
      cmd: cxrgate stage ingest ${key}
      deps:
        - outputs/fingerprints/ingest/${key}
        - ${item.source}
      params: [findings, "cohorts.${key}"]
      outs:
        - data/cohorts/${key}
        - data/labels/${key}

  # Validates each cohort, searches for copies, and splits.
  split:
    cmd: cxrgate stage split
    deps:
      - outputs/fingerprints/split
      - data/cohorts
    params: [split]
    outs:
      - data/splits/overlaps.parquet
      - data/splits/development
      - data/splits/held_out
      - outputs/validation
      - outputs/flow.json

  audit_data:
    cmd: cxrgate stage audit_data
    deps:
      - outputs/fingerprints/audit_data
      - data/splits/development
    outs:
      - outputs/data_audit

  # Exports a model. One that the study trains is first tuned and trained, unless the weights in
  # its bundle come from today's films, settings and code. That is why the bundle persists.
  bundle:
    foreach: ${models}
    do:
      cmd: cxrgate stage bundle ${key}
      deps:
        - outputs/fingerprints/bundle/${key}
        - data/splits/development
      params: [seed, findings, "models.${key}"]
      outs:
        - outputs/bundles/${key}:
            persist: true

  # Scores the held-out cohorts, and audits the model on them.
  predict:
    foreach: ${models}
    do:
      cmd: cxrgate stage predict ${key}
      deps:
        - outputs/fingerprints/predict/${key}
        - outputs/bundles/${key}
        - data/splits/held_out
      outs:
        - outputs/predictions/${key}
        - outputs/audits/${key}

  evaluate:
    cmd: cxrgate stage evaluate
    deps:
      - outputs/fingerprints/evaluate
      - outputs/bundles
      - outputs/predictions
      - data/splits/held_out
    outs:
      - outputs/metrics.csv
      - outputs/comparisons.csv
      - outputs/metrics.json
      - outputs/subgroups.csv
      - outputs/over_seeds.csv
      - outputs/results.md
      - outputs/curves
      - outputs/plots
      - outputs/gallery
      - outputs/pseudonyms.csv

  # Judges each model, writes the dossiers, and publishes.
  promote:
    cmd: cxrgate stage promote
    always_changed: true
    deps:
      - outputs/data_audit
      - outputs/audits
      - outputs/metrics.csv
    params: [gates]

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
