# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: particle-filter
description: Is a particle filter of one's own better than the EKF, soon after a single zig?
dataset:
  seed: 404
  ranges: {extends: iter2, samples: [90, 120], bearing_sigma_deg: 2}
  splits: {validation: 500}
  digests:
    validation: sha256:5d63fbf85b125715576586daa3205a3a08536abef0d73e64c264170a02b60ae4
estimators:
  particles:
    kind: python
    function: particle_filter.py:particle_filter
    settings: {particles: 2000, range_km: [2, 20], speed_kt: [3, 20]}
  ekf: {kind: ekf}
evaluations:
  - split: validation
    gate: better
    roles: {candidate: particles, reference: ekf}
    measures: [range_pct, course_deg]
    points: [zig+120]
    margin: 0.05
scoring:
  points: [final, zig+120]
