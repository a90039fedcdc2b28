# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: drone
description: A drone with a camera flies four legs while it watches a car.
dataset:
  seed: 401
  ranges:
    kind: legs
    interval_s: 1
    duration_s: 120
    score_from_s: 40
    bearing_sigma_deg: 0.5
    dropout_share: 0.05
    min_range_km: 0.03
    ownship:
      speed_kt: [25, 40]
      legs:
        - {duration_s: [20, 30], turn_deg: [60, 120], turn_rate_deg_s: 20}
        - {duration_s: [20, 30], turn_deg: [-120, -60], turn_rate_deg_s: 20}
        - {duration_s: [20, 30], turn_deg: [60, 120], turn_rate_deg_s: 20, either_side: true}
        - {duration_s: 30}
    target: {range_km: [0.1, 3], speed_kt: [0, 30]}
  splits: {validation: 2000}
  digests:
    validation: sha256:03fa8610af9c07e2665e24036c02cad7f9015d6a917c5c3e8d8e3db9690086e4
estimators:
  classical: {kind: least_squares, max_range_km: 10}
  ekf: {kind: ekf, max_range_km: 10, acceleration_mps2: 0.03, tuned_interval_s: 1}
scoring:
  points: [start+60, final]
  curve_step_s: 5
  range_edges_km: [0, 0.5, 1, 2, 5]
evaluations:
  - split: validation
