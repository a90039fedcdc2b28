# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: frequency
description: Ownship holds its course, and the Doppler shift of a tone gives the range.
dataset:
  seed: 1502
  ranges:
    kind: legs
    duration_s: 1200
    score_from_s: 600
    ownship: {course_deg: 20, speed_kt: 8}
    target: {range_km: 5, bearing_deg: 60, course_deg: 230, speed_kt: 12}
    sensors:
      hull: {bearing_sigma_deg: 0.7, frequency: {source_hz: 400, sigma_hz: 0.02}}
  splits: {validation: 2000}
  digests:
    validation: sha256:dec72e4f26c9392247d74e69a82fe93e6fc68a2290c825b3979027b07cbfee67
estimators:
  least_squares: {kind: least_squares}
  # The filters' defaults suit a turning target. These suit a steady one.
  ekf: {kind: ekf, acceleration_mps2: 0.0001, start_inflation: 1}
  imm: {kind: imm}
scoring:
  headline: {range_pct: final, course_deg: final, speed_kt: final, cover90_pct: final}
evaluations:
  - split: validation
