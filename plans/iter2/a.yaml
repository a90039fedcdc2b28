# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: i2a
description: Phase A of the original study's second iteration, at full size and with its recipe.
iteration: iter2
dataset:
  seed: 201
  ranges: iter2
  splits: {train: 80000, validation: 10000, test: 10000, heldout: 10000}
  digests:
    train: sha256:92bb082b8bc15f80905031e61919a5653f4ccbfe1ddbe1c486e0b5624fa0169c
    validation: sha256:5e40d93ce0c6f5c07b6e709e78849b815dc2cb898a1d7e64791f48b8ec6c982c
    test: sha256:cac01b6ff0ae094e926d056ae1bc57ee7d7037711df31e43eeffb2f260585bbd
    heldout: sha256:5c2d99230054ffa61f0eae2b48b6dac789689f0ef2f795623da381a9a0efc359
feature_set: raw
budget: {max_epochs: 60, patience: 3}
models:
  lstm-instantaneous:
    model_kind: instantaneous
    units: 96
    train_seed: 1001
    length_bucketing: true
    threads: 1
  bilstm-time-late:
    model_kind: time_late
    units: 96
    train_seed: 1002
    length_bucketing: true
    threads: 1
  cnn-causal-control:
    model_kind: causal_cnn
    train_seed: 1003
    length_bucketing: true
    threads: 1
  mlp-control:
    model_kind: mlp
    train_seed: 1004
    threads: 1
  lstm-instantaneous-shuffled:
    model_kind: instantaneous
    units: 96
    train_seed: 1005
    shuffled_labels: true
    length_bucketing: true
    threads: 1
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
