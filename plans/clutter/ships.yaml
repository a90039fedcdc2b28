# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: clutter-ships
description: Every multi-target tracker on validation ships among clutter. Run `tma prepare ships` first.
study: scenes
dataset:
  seed: 2901
  scene: ships-clutter
  splits: {validation: 63}
  digests:
    validation: sha256:546c823d3c6a6e1be4b561c71ea7f4972dbd93af6666c08ad0107e6458dbfe0e
estimators:
  labelled: {kind: true_labels}
  smoothing: {kind: smoothing}
  jpda: {kind: jpda, process_noise_m2_s3: 0.03}
  gnn: {kind: gnn, filter: log_polar_ekf, initial_range_km: 4.7, speed_sd_kt: 13.6, deletion_score: 12}
  pda:
    kind: pda
    filter: ckf
    process_noise_m2_s3: 0.011
    initial_range_km: 13.6
    gate_sigmas: 4.4
    confirmation_score: 20
    deletion_score: 12
evaluations:
  - split: validation
