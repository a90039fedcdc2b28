# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: iter3-network
description: A causal network alone against least squares, on two turns.
dataset:
  seed: 703
  ranges: iter3
  splits:
    train: 160000
    validation: 20000
    heldout: 2000
    test: {size: 100000, seed: 7003}
  digests:
    train: sha256:4d7a7dd39b70db356d0cf0e90f79ce8d2c6fae34620b6a7849fd408760bd9728
    validation: sha256:4ac286a34d42d0e7b9a97b7873c9ebcfd973657ec210134871b47d61e5188070
    heldout: sha256:ca8979bac847ffc0cf725d0588d82d08b8fcc2bb414a748cf2a9b36dc3a2d16d
    test: sha256:2bdeac0e7dc0dd3736e6dfb5ef37cd0768d1d8564063a22ba8074e2b75835a8b
feature_set: sightline
model_defaults:
  dense_units: 64
  head: laplace
  batch_size: 32
  length_bucketing: true
  mirror: true
  fresh_scenarios: true
  optimizer: muon
  schedule: decay
  clip_norm: 1
models:
  network:
    units: 64
    layers: 2
    loss_weights: {speed: 2}
    learning_rate: 0.004
    train_seed: 1001
    budget: {max_steps: 65000}
estimators:
  classical: {kind: least_squares}
  posterior: {kind: posterior}
evaluations:
  - split: validation
  - split: heldout
  - {split: validation, gate: G3, roles: {candidate: network}}
  - {split: test, gate: G3, roles: {candidate: network}}
