# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: real-ships
description: Networks trained on real ships' tracks, and judged on other ships. Run `tma prepare ships` first.
dataset:
  seed: 1911
  ranges: ships
  splits:
    train: {size: 64000, ranges: {extends: ships, replay: {}}}
    validation: 3024
  digests:
    train: sha256:faa8cccbd4581ec6ffb8527478613564962e009c0cb8fc48cd16dfbb2191878f
    validation: sha256:558dcdff615b6c3277910d800f8a0fdc4fbcf5eb41574caac85184162f20bed0
feature_set: steps
model_defaults:
  head: polar
  mixing_layers: 2
  batch_size: 64
  mirror: true
  fresh_scenarios: true
  optimizer: muon
  learning_rate: 0.006
  schedule: decay
  clip_norm: 1
models:
  causal: {model_kind: instantaneous, units: 96, dense_units: 96, train_seed: 1001, budget: {max_steps: 15000}}
  time-late: {model_kind: time_late, units: 64, dense_units: 64, train_seed: 1002, budget: {max_steps: 12000}}
scoring: {lost_at: any_time}
evaluations:
  - split: validation
