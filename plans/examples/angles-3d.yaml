# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: angles-3d
description: An aircraft with an infrared sensor weaves while it measures another's bearing and elevation.
dataset:
  seed: 1506
  ranges:
    kind: legs
    interval_s: 2
    duration_s: 180
    score_from_s: 90
    min_range_km: 3
    ownship:
      course_deg: 45
      speed_kt: 300
      height_m: 6000
      legs:
        - {duration_s: 40, turn_deg: -90, turn_rate_deg_s: 6}
        - {duration_s: 50, turn_deg: 90, turn_rate_deg_s: 6}
    target:
      range_km: [30, 60]
      bearing_deg: [-20, 20]
      speed_kt: [150, 300]
      height_m: [3000, 10000]
      vertical_speed_mps: [-10, 10]
    sensors:
      infrared: {bearing_sigma_deg: 0.1, elevation: {sigma_deg: 0.1}}
  splits: {validation: 2000}
  digests:
    validation: sha256:7c50a7841bf88583ffe9c0407e50d63a7d87dac95242816be9e16ddb29851723
estimators:
  least_squares: {kind: least_squares, max_range_km: 200, max_speed_kt: 1000}
  ekf: {kind: ekf, max_range_km: 200, max_speed_kt: 1000, acceleration_mps2: 0.0001, start_inflation: 1}
scoring:
  range_edges_km: [0, 20, 40, 60, 100]
  headline: {position_m: final, range_pct: final, course_deg: final, cover90_pct: final}
evaluations:
  - split: validation
