# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: iter2-network
description: Causal networks alone after one zig. A quick one is judged by G2, and a longer one by G3.
dataset:
  seed: 704
  ranges: iter2
  splits:
    train: 160000
    validation: 20000
    heldout: 2000
    test: {size: 160000, seed: 7004}
  digests:
    train: sha256:0abb79ad1d82b74f908e592a4f973163083aecce08336f72e01eb85a6bbad8ed
    validation: sha256:95bb6c6ded4c0188d74c99ebfcb112266f78a37d448bfe61214caaa2ac4015fd
    heldout: sha256:9bd2cdd442ebfe9b686439f99a0fab6b9b375ae38f414c866e91d210d6600882
    test: sha256:b156965ac895640f884e146b6cacc36d4d252b9ac873e0c78d9676d19e8d0846
feature_set: sightline
model_defaults:
  units: 64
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
  quick: {learning_rate: 0.007, train_seed: 1001, budget: {max_steps: 5000}}
  shuffled: {learning_rate: 0.007, train_seed: 1005, budget: {max_steps: 600}, shuffled_labels: true}
  network: {layers: 2, loss_weights: {speed: 2}, learning_rate: 0.005, train_seed: 1002, budget: {max_steps: 22000}}
estimators:
  naive: {kind: naive}
  classical: {kind: least_squares}
  posterior: {kind: posterior}
evaluations:
  - split: validation
  - split: heldout
  - {split: validation, gate: G2, roles: {candidate: quick}}
  - {split: validation, gate: G3, roles: {candidate: network}}
  - {split: test, gate: G2, roles: {candidate: quick}}
  - {split: test, gate: G3, roles: {candidate: network}}
  - {split: test, gate: better, roles: {candidate: network, reference: classical}, slice: sigma=1, points: zig+300}
