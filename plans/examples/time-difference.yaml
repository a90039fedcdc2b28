# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: time-difference
description: Ownship holds its course, and a time difference of arrival at a second receiver gives the range.
dataset:
  seed: 1505
  ranges:
    kind: legs
    duration_s: 600
    score_from_s: 300
    ownship: {course_deg: 90, speed_kt: 8}
    target: {range_km: [3, 8], bearing_deg: [-30, 30], speed_kt: [3, 12]}
    sensors:
      hull:
        bearing_sigma_deg: 0.5
        measurements:
          tdoa: {function: "time_difference.py:TimeDifference", settings: {east_m: -1500, north_m: 0}, sigma: 5.0e-3}
  splits: {validation: 500}
  digests:
    validation: sha256:5f856bec57686e0c4ad454dedf88bd2d93a103a3a5daeab26d54760d66141c6b
estimators:
  least_squares: {kind: least_squares}
  # The defaults of `ekf` suit a turning target. These suit a steady one.
  ekf: {kind: ekf}
  ukf: {kind: ukf}
  particle: {kind: particle}
scoring:
  headline: {position_m: final, range_pct: final, course_deg: final, cover90_pct: final}
evaluations:
  - split: validation
