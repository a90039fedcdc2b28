# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: real-against-imm
description: The networks of ships.yaml on ships that they never saw, against the IMM. Run `tma prepare ships` first.
dataset:
  seed: 1912
  ranges:
    extends: ships
    # The networks learned the 2-20 km band of the first range. This is its mean and deviation, for the IMM.
    prior: {kind: on_bearing, range_km: 7.8, range_sd_km: 5, speed_kt: 0.1, speed_sd_kt: 8, course_sd_deg: 360}
  splits: {test: 10240}
  digests:
    test: sha256:f64fa694f26bdfeb986241ba8b8a90918c864644d3740c3ab25514e0e636346b
feature_set: steps
models:
  causal:
    parent:
      record: ../../experiments/real-ships/001-085632f3
      model: causal
      weights_sha256: sha256:6d33ee5b9e0f933c0ece44e998477778f482b866bef8ea311e89a421409113ea
    frozen: true
  time-late:
    parent:
      record: ../../experiments/real-ships/001-085632f3
      model: time-late
      weights_sha256: sha256:4c3179f13eb6a45911863e110d7fcadca6ecbf42fbb1ed30ca3bbb286faca0be
    frozen: true
estimators:
  imm: {kind: imm, noise_inflation: 4}  # The best of 1, 2, 4 and 8 on validation ships.
  imm-without-band: {kind: imm, ignore_prior: true}
  classical: {kind: least_squares}
scoring: {lost_at: any_time}
evaluations:
  - split: test
  - {split: test, gate: better, roles: {candidate: causal, reference: imm}, margin: 0.3}
