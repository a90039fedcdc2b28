# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: fixed-geometry
description: One engagement, run 500 times with fresh noise. The report has RMS error against time, beside the bound.
dataset:
  seed: 402
  ranges:
    kind: legs
    interval_s: 20
    duration_s: 1800
    score_from_s: 900
    bearing_sigma_deg: 1
    ownship:
      course_deg: 140
      speed_kt: 5
      legs:
        - {duration_s: 720, turn_deg: -120, turn_rate_deg_s: 0.5}
    target: {range_km: 5, bearing_deg: 080, course_deg: 220, speed_kt: 4}
  splits: {validation: 500}
  digests:
    validation: sha256:f59b7d86201b6d25c4758cd34465f26c40c6e9dcd17e1b2e3b44faa739b29b9e
estimators:
  classical: {kind: least_squares}
  ekf: {kind: ekf, acceleration_mps2: 0.001, start_inflation: 1}
  posterior: {kind: posterior, initial_range_km: [1, 25], target_speed_kt: [2, 15]}
scoring:
  headline: {position_m.rms: final, velocity_mps.rms: final, nees: final, diverged_pct: final}
  curve_step_s: 40
evaluations:
  - split: validation
