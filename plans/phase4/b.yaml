# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: p4b
description: The original study's recurrent tracker T2, with its recipe. It has been smoke-tested only.
iteration: phase4
dataset:
  seed: 211
  ranges: phase4
  splits: {train: 80000, validation: 10000}
  digests:
    train: sha256:eaacf4d4b69162396632dfaa61b1f87ca474585b3feebd6ebdb6e35178eabe95
    validation: sha256:9f9785e4e55554725ef85f7749a904e89a1a47c6afe69a2e49fdc9647eaa93e0
feature_set: derived
budget: {max_epochs: 150, patience: 6}
models:
  t2:
    model_kind: instantaneous
    units: 128
    layers: 2
    head: velocity_gaussian
    loss_weights: {speed: 4}
    train_seed: 1001
    length_bucketing: true
estimators:
  classical: {kind: least_squares}
  ekf: {kind: ekf, acceleration_mps2: 0.03, noise_inflation: 8}  # The original study's tuning.
  imm: {kind: imm}
  tracker-hybrid: {kind: tracker_hybrid, tracker: imm, network: t2}
  fused: {kind: fused, network: t2}
evaluations:
  - split: validation
  - {split: validation, gate: G5, roles: {candidate: t2}}
  - {split: validation, gate: G5, roles: {candidate: tracker-hybrid}}
  - {split: validation, gate: G5, roles: {candidate: fused}}
