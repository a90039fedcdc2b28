# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: leong-1
description: The usual baselines and tma's own quick estimators on Leong et al.'s first problem, a slow target at 5 km.
dataset:
  seed: 501
  ranges: leong-1-published
  splits: {validation: 500}
  digests:
    validation: sha256:49d7f3694709cc02a7daa2ea9ac397ae2e3197d6ca1b324d3bbe455f319ab1d0
estimators:
  # These start from the problem's prior, and assume its noise. The first two get limits as wide as the others'.
  ekf: {kind: ekf, max_range_km: 20000, max_speed_kt: 20000}
  imm:  # Its turns are made rare and gentle, since this target holds its course. The process noise is 0.003² × 1 m²/s³.
    kind: imm
    straight_acceleration_mps2: 0.003
    turning_acceleration_mps2: 0.03
    tuned_interval_s: 1
    noise_inflation: 1
    switch_rate_per_s: 1.0e-4
    start_turn_rate_deg_s: 0.02
    turn_acceleration_deg_s: 0.001
    max_range_km: 20000
    max_speed_kt: 20000
  ukf: {kind: ukf, axes: east_north}
  ckf: {kind: ckf, axes: east_north}
  log-polar: {kind: log_polar_ekf}
  modified-polar: {kind: modified_polar_ekf}
  shifted-rayleigh: {kind: shifted_rayleigh}
  ekf-bank: {kind: range_parameterised, filter: ekf}
  ckf-bank: {kind: range_parameterised, filter: ckf}
  bank: {kind: range_parameterised}
  particle: {kind: particle, particles: 5000}
  # These know only that the target begins 1-25 km off, and makes up to 25 kt.
  bank-broad: {kind: range_parameterised, ignore_prior: true, initial_range_km: [1, 25], target_speed_kt: [0, 25]}
  particle-broad: {kind: particle, particles: 5000, ignore_prior: true, initial_range_km: [1, 25], target_speed_kt: [0, 25]}
  posterior: {kind: posterior, initial_range_km: [1, 25], target_speed_kt: [0, 25]}
  multi-hypothesis: {kind: multi_hypothesis, initial_range_km: [1, 25], target_speed_kt: [0, 25], manoeuvres: {per_hour: 0}}
  # These have no prior.
  least-squares: {kind: least_squares}
  pseudolinear: {kind: pseudolinear}
  instrumental: {kind: instrumental}
scoring:
  headline: {position_m.rms: final, position_m.median: final, rtams_m: final, lost_pct: final}
  whole_track: true
  curve_step_s: 60
  curves: [position_m.median, nees.median]
  run_s: [960, 1800]
  lost_above_m: 20000
evaluations:
  - split: validation
