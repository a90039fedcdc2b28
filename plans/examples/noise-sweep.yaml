# yaml-language-server: $schema=../../schemas/plan.schema.json
schema_version: 1
id: noise-sweep
description: The same scenarios and the same unit noise, at four sizes of noise.
dataset:
  seed: 403
  ranges: iter3
  splits: {validation: 2000}
  digests:
    validation@bearing_sigma_deg=0.25: sha256:336d5baad5f74569ee8178eb9fbc23316fe2fb0d2c9e7358fa231f6bf97461f4
    validation@bearing_sigma_deg=0.5: sha256:e01c584336ceb98722f57f4da82d57ba81cd478cbcc1e1cc24e15dd4964ebb09
    validation@bearing_sigma_deg=1: sha256:eadf728b77219c5bdfffb64d191beba4c777a23713db271e56ac1e67bed61f3a
    validation@bearing_sigma_deg=2: sha256:057ddac11dac74eaa0c1454d4a5dcdd1aab94aa4c44335a874b8df517645043a
estimators:
  classical: {kind: least_squares}
  ekf: {kind: ekf}
sweep:
  dataset.ranges.bearing_sigma_deg: [0.25, 0.5, 1, 2]
evaluations:
  - split: validation
