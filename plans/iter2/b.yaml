# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
extends: a.yaml
id: i2b
description: Phase B, which trains phase A's five models further. It has been smoke-tested only.
budget: {max_epochs: 150, patience: 6} # These count the continuation's own epochs.
models:
  lstm-instantaneous:
    parent:
      record: ../../experiments/i2a/001-57603576
      model: lstm-instantaneous
      weights_sha256: sha256:6b6b14c62ad8ac61666678e41c12a1daea00101c5f60149bb254368316d83214
  bilstm-time-late:
    parent:
      record: ../../experiments/i2a/001-57603576
      model: bilstm-time-late
      weights_sha256: sha256:52ffb959d1c8f3a29b73d7757b7d08d0a7442fe7f6aaf2ec6fabdad45fe8e7bf
  cnn-causal-control:
    parent:
      record: ../../experiments/i2a/001-57603576
      model: cnn-causal-control
      weights_sha256: sha256:0de45bbce136cc6a2caffc59836eb52ca1786c13572cfe9bc5468d9d2c6faa53
  mlp-control:
    parent:
      record: ../../experiments/i2a/001-57603576
      model: mlp-control
      weights_sha256: sha256:6ed035d2770c8ef6c4544caa71e8260e5ea2e979f60f99540bab2ee71206312b
  lstm-instantaneous-shuffled:
    parent:
      record: ../../experiments/i2a/001-57603576
      model: lstm-instantaneous-shuffled
      weights_sha256: sha256:3910c3ba810df6841f343ba42150ea09d9074daa1507813cad57f3d970fabb1e
evaluations:
  - split: validation
  - split: heldout
  - split: test
    gate: G2
    roles:
      candidate: lstm-instantaneous
      time_late: bilstm-time-late
      candidate_control: cnn-causal-control
      time_late_control: mlp-control
      shuffled: lstm-instantaneous-shuffled
