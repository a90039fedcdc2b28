# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: i4h
description: The switch hybrid, with a fast-recipe network as its fallback, judged by G3.
iteration: iter4
dataset:
  seed: 205
  ranges: iter3
  splits:
    train: 80000
    validation: 20000
    test: {size: 100000, seed: 206}
  digests:
    train: sha256:f31a07ea9353ed6d78ec069ca0943cde4f7cd8922041110f48d691a20a9c8b0f
    validation: sha256:18ce09a6e71cdca9827965384851258d5f8dfd94dc2cd6aca95eb2e26537c1cd
    test: sha256:49e5b3369489757e97ae8f7f29a75b9a40e850579de4c933825212d6428e5bbf
feature_set: sightline
budget: {max_steps: 4000}
model_defaults:
  units: 64
  dense_units: 64
  head: laplace
  batch_size: 32
  length_bucketing: true
  mirror: true
  optimizer: muon
  learning_rate: 0.008
  schedule: decay
  clip_norm: 1
models:
  network: {train_seed: 1001}
estimators:
  classical: {kind: least_squares}
  switch-hybrid: {kind: switch_hybrid, classical: classical, network: network}
evaluations:
  - split: validation
  - {split: validation, gate: G3, roles: {candidate: switch-hybrid}}
  - {split: test, gate: G3, roles: {candidate: switch-hybrid}}
