# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: p4a
description: A fast-recipe network and two hybrids on targets that manoeuvre, judged by G5 against the IMM.
iteration: phase4
dataset:
  seed: 211
  ranges: phase4
  splits:
    train: 80000
    validation: 20000
    test: {size: 100000, seed: 213}
  digests:
    train: sha256:eaacf4d4b69162396632dfaa61b1f87ca474585b3feebd6ebdb6e35178eabe95
    validation: sha256:6311faa896161c13d7ef5bbb4e726dae8cfb1714d5002cd5a32f1700211a614c
    test: sha256:8a5c417bf82d0df01b53f61f872dbc178bc6ec1b6b838e77cb1c92be5f06cc1b
feature_set: sightline
budget: {max_steps: 16000}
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
  ekf: {kind: ekf, acceleration_mps2: 0.03, noise_inflation: 8}  # The original study's tuning.
  imm: {kind: imm}
  tracker-hybrid: {kind: tracker_hybrid, tracker: imm, network: network}
  fused: {kind: fused, network: network}
tuning:
  tracker-hybrid:
    grid: {max_course_gap_deg: [5, 10, 15, 20, 30, 45, 60, 90]}
    widest_margin: {gate: G5, roles: {candidate: tracker-hybrid}}
evaluations:
  - split: validation
  - {split: validation, gate: G5, roles: {candidate: network}}
  - {split: validation, gate: G5, roles: {candidate: tracker-hybrid}}
  - {split: validation, gate: G5, roles: {candidate: fused}}
  - {split: test, gate: G5, roles: {candidate: tracker-hybrid}, estimators: [classical, ekf]}
  - {split: test, gate: G5, roles: {candidate: fused}}
