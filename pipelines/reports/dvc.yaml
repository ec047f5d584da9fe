# The report labeller's graph. As in a study, `configure` hashes what DVC could not watch well.
stages:
  configure:
    cmd: cxrgate stage labeller configure
    always_changed: true
    outs:
      - outputs/fingerprints

  split:
    cmd: cxrgate stage labeller split
    deps:
      - outputs/fingerprints/split
    params: [seed, labels, sources, split]
    outs:
      - data/splits/development.json
      - data/splits/prose.json
      - data/splits/test.json

  pretrain:
    cmd: cxrgate stage labeller pretrain
    deps:
      - outputs/fingerprints/pretrain
      - data/splits/prose.json
    params: [seed, encoder]
    outs:
      - outputs/encoder
      - outputs/pretraining.json

  train:
    cmd: cxrgate stage labeller train
    deps:
      - outputs/fingerprints/train
      - outputs/encoder
      - outputs/pretraining.json
      - data/splits/development.json
      - data/splits/prose.json
    params: [seed, labels, network, recipe, hedged]
    outs:
      - outputs/labeller
      - outputs/training.json

  evaluate:
    cmd: cxrgate stage labeller evaluate
    deps:
      - outputs/fingerprints/evaluate
      - outputs/labeller
      - data/splits/development.json
      - data/splits/test.json
    params: [headline]
    outs:
      - outputs/metrics.csv
      - outputs/metrics.json

  publish:
    cmd: cxrgate stage labeller publish
    always_changed: true
    deps:
      - outputs/metrics.csv

metrics:
  - outputs/metrics.json
