# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: weave
description: The consistency of the EKF and the CKF as the prior widens, from an ownship that weaves.
dataset:
  seed: 505
  ranges:
    kind: python
    function: weave.py:simulate_weave
    steady_target: true
    interval_s: 1
    bearing_sigma_deg: 0.5
    process_noise_m2_s3: 1.0e-3
    prior: {kind: cartesian_about_truth, position_sd_m: 300, velocity_sd_mps: 1.5}
  splits: {validation: 400}
  digests:
    validation@position_sd_m=300: sha256:184e2eddac89667c38ce5ff9d418c82f58bf4ad39f47267cb3e9a74f5c9f5b48
    validation@position_sd_m=600: sha256:41244e30b0c3ac24e968e7bc50aa798c3c34d56b06ab4ba686e672ea68b0a216
    validation@position_sd_m=800: sha256:43e4e06690f89beb5f79e2e8f3457b1041cfb833bb2ced07202166a89742cfe2
    validation@position_sd_m=1000: sha256:c1d3acf3dc475737f254c6bad54f03aa92d8012153b114dbd64ae04ecc421a0c
estimators:
  ekf: {kind: ekf, max_range_km: 20000, max_speed_kt: 20000}  # So that it is never restarted.
  ckf: {kind: ckf, axes: east_north}
scoring:
  whole_track: true
  headline: {nees: start+0..end, nis: start+0..end, lost_pct: final, position_m: final}
  run_s: [60, 600]
  lost_above_m: 2000
  lost_at: any_time
sweep:
  dataset.ranges.prior.position_sd_m: [300, 600, 800, 1000]
evaluations:
  - split: validation
