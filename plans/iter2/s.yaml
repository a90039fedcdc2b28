# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: a.yaml
id: i2s
description: The original study's capacity scan, on validation only. It has been smoke-tested, and not run in full.
budget: {max_epochs: 30, patience: 30}
models:
  bilstm-time-late: null
  cnn-causal-control: null
  mlp-control: null
  lstm-instantaneous-shuffled: null
sweep:
  models.lstm-instantaneous:
    - {units: 96, layers: 1}
    - {units: 192, layers: 1}
    - {units: 128, layers: 2}
evaluations:
  - split: validation
