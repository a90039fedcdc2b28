# yaml-language-server: $schema=../schemas/plan.schema.json
schema_version: 1
id: quickstart
description: Five small networks on the two-turn problem, trained with the fast recipe and judged by G2.
dataset:
  seed: 301
  ranges: iter3
  splits: {train: 80000, validation: 10000, heldout: 2000}
  digests:
    train: sha256:be234f00abe2395c8270e26ae81c7c74653ada5d9e503f23d55acc271d1e735d
    validation: sha256:9d413db721823102c7582b17ffd706679925180e92d64bca4514315ed9ecf9c8
    heldout: sha256:23723ddfab996bc4c0a81afdf1ce58f6cc509df675a526003920213c58a96ba7
feature_set: steps
budget: {max_steps: 1000}
model_defaults:
  units: 64
  dense_units: 64
  head: laplace
  batch_size: 32
  length_bucketing: true
  mirror: true
  optimizer: muon
  learning_rate: 0.01
  schedule: decay
  clip_norm: 1
models:
  lstm-instantaneous: {model_kind: instantaneous, train_seed: 1001, budget: {max_steps: 5000}}
  bilstm-time-late: {model_kind: time_late, train_seed: 1002, units: 48, budget: {max_steps: 6000}}
  # With a kernel of 4 steps, the CNN reads only the last ten steps, or about seven minutes.
  cnn-causal-control: {model_kind: causal_cnn, train_seed: 1003, filters: 24, dense_units: 24, kernel_rows: 4}
  mlp-control: {model_kind: mlp, train_seed: 1004, hidden_units: [32, 32], length_bucketing: false}
  lstm-instantaneous-shuffled: {model_kind: instantaneous, train_seed: 1005, shuffled_labels: true}
estimators:
  naive: {kind: naive}
  classical: {kind: least_squares}
evaluations:
  - split: validation
  - split: heldout
  - split: validation
    gate: G2
    roles:
      candidate: lstm-instantaneous
      time_late: bilstm-time-late
      candidate_control: cnn-causal-control
      time_late_control: mlp-control
      shuffled: lstm-instantaneous-shuffled
