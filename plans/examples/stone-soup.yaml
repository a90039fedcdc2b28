# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: stone-soup
description: Stone Soup's EKF, started from a guess, against ours. It needs `pip install stonesoup`.
dataset:
  seed: 405
  ranges: {extends: iter3, samples: [90, 120], bearing_sigma_deg: 1}
  splits: {validation: 300}
  digests:
    validation: sha256:ca071f805099393a99818439df7fed3ad7a41be8c57c630cd6d4704f26f107cb
estimators:
  stone-soup:
    kind: python
    function: stone_soup.py:stone_soup_ekf
    settings: {range_km: 8, speed_mps: 6, noise_intensity: 0.0001}
  ekf: {kind: ekf, process_noise_m2_s3: 0.0001}
evaluations:
  - split: validation
