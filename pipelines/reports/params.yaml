# The smoke labeller: synthetic reports, and a tiny encoder that needs no download.
# docs/reports.md describes every setting, and gives those for real reports.
name: synthetic-reports
seed: 768
labels: [nine_findings, comparison, normal, possible_diagnosis, recommendation]
headline: [nine_findings]
hedged: unknown

sources:
  made_up: {format: synthetic, reports: 2000}
split: {validation: 0.18, test: 0.10}

encoder:
  model: tiny
  pretraining: {epochs: 1, learning_rate: 0.002, validations: 2}
network: {task: joint, hidden_size: 64, context: sentence}
recipe:
  epochs: 5
  batch_size: 16
  learning_rate: 0.003
  schedule: one_cycle
  validations: 10
  precision: fp32
