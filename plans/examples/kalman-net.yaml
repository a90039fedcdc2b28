# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: kalman-net
description: A learned Kalman gain against tuned filters, on a fast target that passes close.
dataset:
  seed: 8121
  ranges:  # Those of leong-2-random. With one fixed geometry, a network could learn the track and read no bearing.
    kind: legs
    interval_s: 60
    duration_s: 1800
    score_from_s: 960
    min_range_km: 0.05
    bearing_sigma_deg: 2
    process_noise_m2_s3: 9.0e-6
    ownship: {course_deg: 280, speed_kt: 5, legs: [{duration_s: 900, turn_deg: -134}]}
    target: {range_km: [4, 22], bearing_deg: [15, 75], course_deg: [180, 270], speed_kt: [8, 22]}
    # Training tells the network how targets are drawn, so the filters get the mean and deviation of those draws.
    prior: {kind: on_bearing, range_km: 10.6, range_sd_km: 5.1, speed_kt: 15, speed_sd_kt: 4, course_deg: 225, course_sd_deg: 26}
  splits: {train: 20000, validation: 500, test: 1000}
  digests:
    train: sha256:6e82101644f78646065c4d354deb5a87592e9f04e8000d44df657f1bd7cceb01
    validation: sha256:4fd31d9fa3275d30ea7c1bf6d46481743f348b57aad153a7b054557a4cc2efe2
    test: sha256:f4bc2101bd5ce1e53f8fd6799c5cc43963c6e5b0123dbf33a945592f057c7832
estimators:
  # All start from the problem's prior, and all are tuned on the same split for the same measure.
  knet: {kind: python, fit: kalman_net.py:fit, function: kalman_net.py:estimate, settings: {units: 48, steps: 1000}}
  ekf: {kind: ekf, max_range_km: 20000, max_speed_kt: 20000}
  ckf: {kind: ckf}
  bank: {kind: range_parameterised}
  particle: {kind: particle, particles: 2000}
seeds:
  knet: [1, 2, 3]
tuning:
  knet:
    grid: {settings.learning_rate: [0.005, 0.015]}
    minimise: &criterion {measures: position_m.rms, points: start+1200..end}
  ekf: &noise
    grid: {process_noise_m2_s3: [1.0e-7, 1.0e-5, 1.0e-3, 1.0e-1], noise_inflation: [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128]}
    minimise: *criterion
  ckf: *noise
  bank: *noise
  particle: {grid: {noise_inflation: [0.5, 1, 2, 4]}, minimise: *criterion}
scoring:
  whole_track: true
  headline: {position_m.rms: start+1200..end, position_m.median: final, position_m.p99: final, cross_range_m: final}
  curves: [position_m.median, position_m.mse_db]
  measures:
    cross_range_m: {function: kalman_net.py:measure_cross_range, statistic: rms}
evaluations:
  - split: validation
  - split: test
    estimators: [knet, ekf, ckf, bank, particle]
    gate: better
    roles: {candidate: knet, reference: ekf}
    measures: [position_m.rms]
    points: [start+1200..end]
