# A labeller for the Open-i reports, sized for two cores. docs/reports.md says where they come from.
name: openi-reports
seed: 768
labels: [nine_findings, paper_45]
# The findings with at least ten positives in the test split.
headline: [aortic_calcification, cardiomegaly, effusion, fracture, nodule]
# The MeSH coders' own line between doubt and disease is already in the labels that it learns.
hedged: positive

sources:
  openi:
    format: openi
    path: ../../data/raw/openi/NLMCXR_reports.tgz
    mapping: mesh_mapping.json
# The source fixes its own test split, of a fifth.
split: {validation: 0.12, test: 0.20}

encoder: {model: sentence-transformers/all-MiniLM-L6-v2}
# Open-i has no spans, so the joint task learns its segments from the rules.
rules: {epochs: 0.25}
network: {task: joint, hidden_size: 256, context: sentence}
recipe:
  epochs: 2
  batch_size: 16
  learning_rate: 0.0002
  head_learning_rate: 0.002
  schedule: one_cycle
  validations: 3
  frozen_layers: 3
  balanced: true
