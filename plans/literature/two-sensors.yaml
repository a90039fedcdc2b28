# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: two-sensors
description: The EKF/UKF toolbox's example. Two fixed sensors watch a target that turns three times.
dataset:
  seed: 503
  ranges: two-sensors
  splits: {validation: 1000}
  digests:
    validation: sha256:cfca93cf4937e1809eee01ea8d7d4fc527ee29c6027ed6bee7783925a65c3886
estimators:
  # Every filter assumes a white acceleration of 0.1 m²/s³. For the EKF and the IMM, that is 1² × 0.1.
  ekf: {kind: ekf, acceleration_mps2: 1, tuned_interval_s: 0.1, noise_inflation: 1, max_speed_kt: 20000}
  ekf-smoother: {kind: ekf, acceleration_mps2: 1, tuned_interval_s: 0.1, noise_inflation: 1, max_speed_kt: 20000, smooth: true}
  ukf: {kind: ukf, process_noise_m2_s3: 0.1, beta: 0, axes: east_north}
  ukf-smoother: {kind: ukf, process_noise_m2_s3: 0.1, beta: 0, axes: east_north, smooth: true}
  ckf: {kind: ckf, process_noise_m2_s3: 0.1, axes: east_north}
  ckf-smoother: {kind: ckf, process_noise_m2_s3: 0.1, axes: east_north, smooth: true}
  log-polar: {kind: log_polar_ekf, process_noise_m2_s3: 0.1}
  modified-polar: {kind: modified_polar_ekf, process_noise_m2_s3: 0.1}
  shifted-rayleigh: {kind: shifted_rayleigh, process_noise_m2_s3: 0.1}
  bank: {kind: range_parameterised, process_noise_m2_s3: 0.1}
  particle: {kind: particle, particles: 500, process_noise_m2_s3: 0.1}
  # These two can also follow a turn, and are told roughly how often and how fast the target turns.
  particle-turning: {kind: particle, particles: 500, process_noise_m2_s3: 0.1, turn_rates_deg_s: [-150, 150], switch_rate_per_s: 1}
  imm:
    kind: imm
    straight_acceleration_mps2: 1
    turning_acceleration_mps2: 1
    tuned_interval_s: 0.1
    noise_inflation: 1
    switch_rate_per_s: 1
    start_turn_rate_deg_s: 150
    turn_acceleration_deg_s: 150
    max_speed_kt: 20000
  # These fit one steady track, which is the wrong model here.
  pseudolinear: {kind: pseudolinear}
  instrumental: {kind: instrumental, iterations: 1}
scoring:
  headline: {rtams_m: final, rtams_m.mean: final, position_m.rms: final, lost_pct: final}
  curve_step_s: 0.1
  lost_above_m: 3
  lost_at: any_time
evaluations:
  - split: validation
