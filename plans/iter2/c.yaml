# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: b.yaml
id: i2c
description: Phase B's models, trained further with speed weighted four times. It has been smoke-tested only.
dataset:
  splits:
    test: {size: 10000, seed: 202}
  digests:
    test: sha256:cd17db98d4668db6df148d1014b9603ec64371f0493fab4f687bb0be596d13ea
# Phase B's five trainings are part of this plan. Once phase B has run, they are restored.
models:
  lstm-weighted:
    parent: {model: lstm-instantaneous}
    train_seed: 1001
    length_bucketing: true
    loss_weights: {speed: 4}
    budget: {max_epochs: 220, patience: 6}
  bilstm-weighted:
    parent: {model: bilstm-time-late}
    train_seed: 1002
    length_bucketing: true
    loss_weights: {speed: 4}
    budget: {max_epochs: 220, patience: 6}
  cnn-weighted:
    parent: {model: cnn-causal-control}
    train_seed: 1003
    length_bucketing: true
    loss_weights: {speed: 4}
    budget: {max_epochs: 220, patience: 6}
  mlp-weighted:
    parent: {model: mlp-control}
    train_seed: 1004
    loss_weights: {speed: 4}
    budget: {max_epochs: 220, patience: 6}
  shuffled-weighted:
    parent: {model: lstm-instantaneous-shuffled}
    train_seed: 1005
    length_bucketing: true
    shuffled_labels: true
    loss_weights: {speed: 4}
    budget: {max_epochs: 220, patience: 6}
evaluations:
  - split: validation
  - split: heldout
  - split: test
    gate: G2
    roles:
      candidate: lstm-weighted
      time_late: bilstm-weighted
      candidate_control: cnn-weighted
      time_late_control: mlp-weighted
      shuffled: shuffled-weighted
