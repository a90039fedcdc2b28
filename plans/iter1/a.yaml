# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: i1a
description: The original study's first iteration, with its networks and recipe.
iteration: iter1
dataset:
  seed: 101
  ranges: iter1
  splits: {train: 80000, validation: 10000, test: 10000, heldout: 10000}
  digests:
    train: sha256:db920a7d4855b997a936f561fe15ff105d4f8bc9f971209f920254dd3bbeab08
    validation: sha256:8c4c2b2fbfc7dc136398c11e134eba797454ad2b7e2b583fe34d7f60af22a6fd
    test: sha256:a08c2bb251adf4e177e40b56865dfc1e6ebcda7127ed59063141212a1372517a
    heldout: sha256:8124f3805dc12ab3ea6607a5dd9d3a7dbe31f69dd2a89f995ef26a7de66b8af9
feature_set: raw
budget: {max_epochs: 60, patience: 3, max_wall_s: 19800}
models:
  lstm-instantaneous: {model_kind: instantaneous, units: 96, train_seed: 1001}
  bilstm-time-late: {model_kind: time_late, units: 96, train_seed: 1002}
  cnn-causal-control: {model_kind: causal_cnn, train_seed: 1003}
  mlp-control: {model_kind: mlp, train_seed: 1004}
  lstm-instantaneous-shuffled: {model_kind: instantaneous, units: 96, train_seed: 1005, shuffled_labels: true}
estimators:
  naive: {kind: naive}
  classical: {kind: least_squares}
evaluations:
  - split: validation
  - split: heldout
  - split: validation
    gate: G1
    roles:
      candidate: lstm-instantaneous
      time_late: bilstm-time-late
      candidate_control: cnn-causal-control
      time_late_control: mlp-control
      shuffled: lstm-instantaneous-shuffled
