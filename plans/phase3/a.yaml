# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: p3a
description: A fast-recipe network on targets that turn once, judged by G4 against the IMM.
iteration: phase3
dataset:
  seed: 208
  ranges: phase3
  splits: {train: 80000, validation: 20000}
  digests:
    train: sha256:3ce26ee0f714f307450dd917e7af711ce81618437627245da669ab2d0d202d56
    validation: sha256:e3ac38986ac9ad2d500fbbc2bed64c3a28016f07831f23c55f4f6b53c87e4194
feature_set: sightline
budget: {max_steps: 20000}
model_defaults:
  units: 64
  dense_units: 64
  head: mixture
  batch_size: 32
  length_bucketing: true
  mirror: true
  fresh_scenarios: true
  optimizer: muon
  learning_rate: 0.005
  schedule: decay
  clip_norm: 1
models:
  network: {train_seed: 1001}
estimators:
  classical: {kind: least_squares}
  # Both filters have the original study's tuning for this problem.
  ekf: {kind: ekf, acceleration_mps2: 0.1, start_inflation: 4, noise_inflation: 4}
  imm:
    kind: imm
    straight_acceleration_mps2: 0.003
    turning_acceleration_mps2: 0.1
    turn_acceleration_deg_s: 0.0572958
    start_inflation: 1
    noise_inflation: 2
evaluations:
  - split: validation
  - {split: validation, gate: G4, roles: {candidate: network}}
