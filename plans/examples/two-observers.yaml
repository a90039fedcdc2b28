# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: two-observers
description: Ownship holds its course, and a buoy's cross bearings give the range.
dataset:
  seed: 1501
  ranges:
    kind: legs
    duration_s: 1200
    score_from_s: 600
    ownship: {course_deg: 20, speed_kt: 8}
    target: {range_km: 5, bearing_deg: 60, course_deg: 230, speed_kt: 12}
    sensors:
      hull: {bearing_sigma_deg: 0.7}
      buoy: {platform: {range_km: 6, bearing_deg: 150}, bearing_sigma_deg: 2}
  splits: {validation: 2000}
  digests:
    validation: sha256:65cf51f3a813f5eaf1d163e5c094ec3fac3497066b9a7ea087a5fa70c2083591
estimators:
  least_squares: {kind: least_squares}
  # The filters' defaults suit a turning target. These suit a steady one.
  ekf: {kind: ekf, acceleration_mps2: 0.0001, start_inflation: 1}
  imm: {kind: imm}
scoring:
  headline: {range_pct: final, course_deg: final, speed_kt: final, cover90_pct: final}
  whole_track: true
evaluations:
  - split: validation
